"""From StatsForecast's cross-validation to one combined forecast with intervals."""

from statsforecast import StatsForecast
from statsforecast.models import MSTL, Naive, SeasonalNaive, Theta
from statsforecast.utils import generate_series

import qprune

history = generate_series(10, freq="D", min_length=200, max_length=200, equal_ends=True)
models = [Theta(7), MSTL(7, trend_forecaster=Naive()), SeasonalNaive(7), Naive()]
forecaster = StatsForecast(models, freq="D")

backtest = forecaster.cross_validation(df=history, h=7, step_size=7, n_windows=12, level=[80])
result = qprune.select(backtest, task="quantile", max_members=3, scale_series=True)
print(result)

future = forecaster.forecast(df=history, h=7, level=[80])
future[["lo-80", "median", "hi-80"]] = result.predict(future)
print(future[["unique_id", "ds", "lo-80", "median", "hi-80"]].head(3))
