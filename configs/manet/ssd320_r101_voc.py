# Table 2: the control for MANet320.
_base_ = "ssd300_r101_voc.py"

input_size = 320
