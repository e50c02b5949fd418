"""A scikit-learn model as the trainer. It needs `pip install scikit-learn`."""

from sklearn.neural_network import MLPClassifier


def train_model(context, alpha: float = 0.0, width: int = 64, epochs: int = 20):
    model = MLPClassifier((width,), alpha=alpha, batch_size=50, random_state=context.seed)
    x_train = context.x_train.reshape(len(context.x_train), -1)

    def predict_probabilities(x):
        return model.predict_proba(x.reshape(len(x), -1))

    for epoch in range(1, epochs + 1):
        model.partial_fit(x_train, context.y_train, classes=range(context.class_count))
        context.evaluate_model(predict_probabilities, epoch=epoch)
