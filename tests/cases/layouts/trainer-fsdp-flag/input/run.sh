torchrun --nproc_per_node 8 train.py --bf16 True \
  --fsdp "auto_wrap full_shard" --output_dir out
