# Does a tuned combination beat the best tuned single regularizer, on an equal budget?
dataset: fashion-mnist-sample
train_size: 500
val_size: 1000
test_size: 1500
hidden: [128, 128]
batch_size: 50
epochs: 20
eval_every: 4
seeds: 5
trials: 12
prune: false            # SWA acts late, and all methods get the same budget
tune: {learning_rate: {min: 5e-4, max: 1e-2, log: true}}
methods:
  none: {}
  dropout: {tune: {keep_ratio: &keep {min: 0.4, max: 0.95}}}
  weight decay: {tune: {weight_decay: &decay {min: 0.1, max: 10, log: true}}}
  swa: {tune: {swa_start: &swa {min: 4, max: 16}}}
  cutmix: {tune: {cutmix: &cutmix {min: 0.05, max: 1, log: true}}}
  sam: {tune: {sam: &sam {min: 0.02, max: 0.5, log: true}}}
  cocktail:
    tune:
      keep_ratio: [off, *keep]
      weight_decay: [off, *decay]
      swa_start: [off, *swa]
      cutmix: [off, *cutmix]
      sam: [off, *sam]
expect:
  - {metric: test_acc, at_least: 0.7}
