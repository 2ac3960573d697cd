# Table 4: the 38×38, 19×19 and 10×10 levels are fused.
_base_ = "manet300_r50_c_voc.py"

model = dict(fusion=dict(target_levels=[0, 1, 2]))
