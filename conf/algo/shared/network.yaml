# @package algo
hidden: [64, 64]  # widths of the dense ReLU layers
conv: auto  # for images, a [filters, size, stride, padding] for each layer; null: by image size; auto: the same, but none up to 7×7
dueling: false  # split the output into a state's value and each action's advantage
quantiles: 1  # above 1: learn this many quantiles of the return
layer_norm: false  # normalise each hidden layer
batch_size: 64  # transitions in one update
loss: huber  # mse or huber; quantiles always use huber
huber_delta: 1.0  # the error at which Huber's loss turns linear
max_grad_norm: 10.0  # clip the gradient to this norm; null: don't
optimiser: adam  # adam, rmsprop or sgd
momentum: 0.0  # for sgd: the share of the last step that the next one keeps
adam_epsilon: 1.0e-8  # added to the denominator of Adam or RMSProp
envs: 1  # copies of the environment that one trial plays side by side
mixed_precision: auto  # bfloat16 convolutions; auto: on a GPU only
network: null  # your own module:function that makes a torch network, in place of hidden, conv and layer_norm
