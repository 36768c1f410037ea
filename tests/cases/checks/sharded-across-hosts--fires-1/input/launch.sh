torchrun --nnodes 2 --nproc_per_node 4 --node_rank 0 --master_addr 192.0.2.1 train.py --bf16 true --deepspeed ds.json
