"""The kinds of mark. src/runtime/step_builder.h has the same numbers and says what each means."""

DATA_BEGIN = 0
DATA_END = 1
FORWARD_BEGIN = 2
BACKWARD_BEGIN = 3
GRADIENT = 4
BACKWARD_END = 5
OPTIMIZER_BEGIN = 6
OPTIMIZER_END = 7
COLLECTIVE_BEGIN = 8
NORM_COLLECTIVE_BEGIN = 9
COLLECTIVE_END = 10
COLLECTIVE_COUNTED = 11
DISCARD_STEP = 12
EPOCH_BEGIN = 13
TOKENS = 14
SAVE_BEGIN = 15
SAVE_END = 16
NAN_LOSS = 17
WAIT_BEGIN = 18
LINK_BYTES = 19

# A collective's mark adds this times the number of its use, if it has one.
KINDS = 32
