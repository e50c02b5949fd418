"""Gradient boosting as the trainer. It needs `pip install scikit-learn`."""

from sklearn.ensemble import HistGradientBoostingClassifier


def train_model(context, tree_count: int = 100, shrinkage: float = 0.1, leaf_count: int = 31):
    model = HistGradientBoostingClassifier(
        max_iter=tree_count,
        learning_rate=shrinkage,
        max_leaf_nodes=leaf_count,
        random_state=context.seed,
    )
    model.fit(context.x_train.reshape(len(context.x_train), -1), context.y_train)
    context.evaluate_model(lambda x: model.predict_proba(x.reshape(len(x), -1)), epoch=1)
