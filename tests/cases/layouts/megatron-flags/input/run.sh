#!/bin/bash
TP=4
torchrun --nnodes 2 --nproc_per_node 8 pretrain_gpt.py \
  --tensor-model-parallel-size $TP \
  --pipeline-model-parallel-size=2 \
  --use-distributed-optimizer \
  --num-layers 24
