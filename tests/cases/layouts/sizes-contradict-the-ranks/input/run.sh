torchrun --nproc_per_node 6 pretrain_gpt.py --tensor-model-parallel-size 4
