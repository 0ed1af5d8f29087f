# Fine-tune, and keep what `warm_start` knew of the dataset's `unlabelled` classes.
recipe_keep = dict(
    default_hooks=dict(keep=dict(type='KeepHook')),
    # The refiner serves all classes alike, and so must not fit itself to a few.
    optim_wrapper=dict(paramwise_cfg=dict(custom_keys=dict(refiner=dict(lr_mult=0)))),
)
