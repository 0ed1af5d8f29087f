# For a run of minutes on a CPU: one input size, small batches, and no loader processes.
recipe_cpu = dict(
    model=dict(data_preprocessor=dict(batch_augments=None)),
    train_dataloader=dict(batch_size=8, num_workers=0, persistent_workers=False),
    val_dataloader=dict(num_workers=0),
    test_dataloader=dict(num_workers=0),
    default_hooks=dict(checkpoint=dict(interval=1, max_keep_ckpts=1)),
    randomness=dict(seed=0),
)
