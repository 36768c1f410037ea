accelerate launch --config_file two_axes.yaml --num_processes 8 train.py
