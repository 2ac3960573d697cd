# Table 4: the 38×38 and 19×19 levels are fused.
_base_ = "manet300_r50_c_voc.py"

model = dict(fusion=dict(target_levels=[0, 1]))
