torchrun --nproc_per_node 2 main_ppo.py actor_rollout_ref.rollout.tensor_model_parallel_size=2 actor_rollout_ref.actor.strategy=fsdp
