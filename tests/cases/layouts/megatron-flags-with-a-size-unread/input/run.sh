#!/bin/bash
TP=$1
MODEL_ARGS="
    --tensor-model-parallel-size $TP \
    --pipeline-model-parallel-size 2 \
    --use-distributed-optimizer \
    --num-layers 24
"
torchrun --nnodes 2 --nproc_per_node 8 pretrain_gpt.py $MODEL_ARGS
