"""xarray's objects keep their own meaning in a fused function."""

import collections

import numpy as np
import pytest

import fusejit
from tests.chunked.helpers import da, nothing_computed, random

xr = pytest.importorskip("xarray")


def field(lazy=False, first=0):
    coords = {"y": np.arange(first, first + 7), "x": list("abcde")}
    array = xr.DataArray(random(7, 5), coords, name="heat", attrs={"units": "K"})
    return array.chunk(y=3) if lazy else array


def smooth(a):
    return (np.roll(a, 1, -1) + a + np.roll(a, -1, -1)) / 3


@pytest.mark.parametrize("dask", ["forbidden", "allowed", "parallelized"])
def test_apply_ufunc(dask):
    core = {"input_core_dims": [["x"]], "output_core_dims": [["x"]]}
    fused = fusejit.fuse(smooth, backend="checker", strict=True)
    launches = fusejit.stats().launches
    result = xr.apply_ufunc(fused, field(lazy=dask != "forbidden"), dask=dask, **core)
    assert isinstance(result.data, np.ndarray if dask == "forbidden" else da.Array)
    xr.testing.assert_identical(result.compute(), xr.apply_ufunc(smooth, field(), **core))
    assert fusejit.stats().launches > launches


FUSED = {
    "arithmetic": lambda a, b: np.sqrt(a * 2 + 1) ** 2,
    "alignment": lambda a, b: a - b,
    "slices align": lambda a, b: a[1:] - a[:-1],
    "by name": lambda a, b: a.T + a.isel(x=0, drop=True),
    "shift": lambda a, b: a.shift(y=1) + a.roll(x=1) + a.diff("y"),
    "reduction": lambda a, b: a - a.max("y"),
    "where": lambda a, b: a.where(a > 5, 0),
    "xr.where": lambda a, b: xr.where(a > 5, a, -a),
    "concat": lambda a, b: xr.concat([a, a * 2], "copy"),
    "label": lambda a, b: a.sel(y=3) * 2,
    "dataset": lambda a, b: xr.Dataset({"a": a + 1, "b": a * 2}) * 3,
}


# To align, xarray indexes by arrays, which may point into any chunk.
ALIGNING = ("alignment", "slices align", "shift")


@pytest.mark.parametrize(
    ("name", "lazy"),
    [(name, False) for name in FUSED] + [(name, True) for name in FUSED if name not in ALIGNING],
)
def test_data_arrays(name, lazy):
    a, b = field(lazy), field(lazy, first=2)
    launches = fusejit.stats().launches
    with nothing_computed():
        result = fusejit.fuse(FUSED[name], backend="checker", strict=True)(a, b)
    arrays = [*result.values()] if name == "dataset" else [result]
    assert {type(array.data) for array in (a, b, *arrays)} == {da.Array if lazy else np.ndarray}
    xr.testing.assert_identical(result.compute(), FUSED[name](field(), field(first=2)))
    assert fusejit.stats().launches > launches


OTHERS = {
    "alignment": lambda a: a[1:, 1:] - a[:-1, :-1],
    "interp": lambda a: (a + 1).interp(y=[0.5, 2.5]),
    "median": lambda a: (a + 1).median("x"),
    "quantile": lambda a: (a + 1).quantile(0.3, "x"),
    "dot": lambda a: (a + 1).dot(a, "x"),
    "differentiate": lambda a: (a + 1).differentiate("y"),
    "pad": lambda a: a.pad(y=1, mode="edge").fillna(0).clip(1, 8).round(1),
    "coarsen": lambda a: a.coarsen(y=2, boundary="trim").sum(),
    "stack": lambda a: a.astype(np.float32).stack(z=["x", "y"]).copy(),
    "idxmax": lambda a: (a + 1).idxmax("y"),
    "sortby": lambda a: (a + 1).sortby("y", ascending=False),
    "weighted": lambda a: a.weighted(a.y).mean("y"),
    "cumsum": lambda a: (a + 1).cumsum("y"),
    "rolling": lambda a: a.rolling(y=3).mean(),
    "groupby": lambda a: a.groupby(a.y % 2).mean(),
    "mean": lambda a: a.mean(),
    "coordinates": lambda a: a * a.y,
}


@pytest.mark.parametrize("name", OTHERS)
def test_the_rest_of_xarray(name):
    result = fusejit.fuse(OTHERS[name], backend="checker")(field())
    assert type(result.data) is np.ndarray
    xr.testing.assert_allclose(result, OTHERS[name](field()), rtol=1e-12)


NOT_IN_SMALL_CHUNKS = ("interp", "quantile", "idxmax", "differentiate")


@pytest.mark.parametrize("name", [name for name in OTHERS if name not in NOT_IN_SMALL_CHUNKS])
def test_xarrays_own_paths_for_dask(name):
    with nothing_computed():
        result = fusejit.fuse(OTHERS[name], backend="checker")(field(lazy=True))
    xr.testing.assert_allclose(result.compute(), OTHERS[name](field()), rtol=1e-12)


def test_strict_sees_into_xarray():
    with pytest.raises(fusejit.NotFusible, match="median"):
        fusejit.fuse(lambda a: xr.apply_ufunc(np.median, a), strict=True)(field())


def test_dask_arrays_are_fused_on_both_sides_of_what_is_left_to_xarray():
    def anomaly(a):
        grouped = (a * 2).groupby(a.y % 2).mean()
        return (grouped - a.max().compute()) * len(a.chunks[0]), (a + 1).persist()

    fused = fusejit.fuse(anomaly, backend="checker")
    plan = fused.explain(field(lazy=True))
    assert plan.kernels
    assert {call.name for call in plan.library_calls} >= {"groupby", "compute", "persist"}
    for got, want in zip(fused(field(lazy=True)), anomaly(field(lazy=True)), strict=True):
        assert type(got.data) is da.Array
        xr.testing.assert_allclose(got.compute(), want.compute())


def test_a_dask_backed_array_is_fused_without_strict():
    plan = fusejit.fuse(lambda a: a + 1, backend="checker").explain(field(lazy=True))
    assert plan.kernels and not plan.library_calls


def test_data_in_a_file_stays_there(tmp_path):
    pytest.importorskip("zarr")
    field().drop_vars("x").to_zarr(tmp_path / "heat.zarr", consolidated=False)
    stored = xr.open_dataset(tmp_path / "heat.zarr", consolidated=False, engine="zarr")
    result = fusejit.fuse(lambda data: data["heat"][2] * 2, backend="checker")(stored)
    np.testing.assert_array_equal(result, random(7, 5)[2] * 2)
    assert not stored["heat"].variable._in_memory


def test_values_leave_as_numpy_arrays():
    result = fusejit.fuse(lambda a: (a.values[1:] * 2, a.data + 1), backend="checker")(field())
    assert [type(each) for each in result] == [np.ndarray] * 2
    np.testing.assert_array_equal(result[0], random(7, 5)[1:] * 2)
    np.testing.assert_array_equal(result[1], random(7, 5) + 1)


@pytest.mark.parametrize("lazy", [False, True])
def test_effects_on_arguments(lazy):
    def update(data, kept):
        data["heat"][0] = 0
        data["heat"] += 1
        data["double"] = data["heat"] * 2
        data.attrs["updated"] = True
        kept.append(data["double"] + 1)

    plain, fused = ((field(each).to_dataset(), []) for each in (False, lazy))
    update(*plain)
    fusejit.fuse(update, backend="checker", strict=True)(*fused)
    xr.testing.assert_identical(fused[0].compute(), plain[0])
    xr.testing.assert_identical(fused[1][0].compute(), plain[1][0])
    assert type(fused[1][0].data) is type(field(lazy).data)


def test_other_coordinates_give_another_alignment():
    subtract = fusejit.fuse(lambda a, b: a - b, backend="checker")
    for first in (0, 0, 0, 3):
        other = field(first=first)
        xr.testing.assert_identical(subtract(field(), other), field() - other)


@pytest.mark.parametrize("lazy", [False, True])
def test_explain(lazy):
    def bump(a):
        a += 1

    a = field(lazy)
    assert fusejit.fuse(bump, backend="checker", strict=True).explain(a).kernels
    xr.testing.assert_identical(a.compute(), field())


def test_stores_into_containers_that_hold_labelled_arrays():
    def step(state, frames):
        state["u"] = state["u"].roll(x=1) + state["bias"]
        state["bias"] = state["bias"] * 2
        state["t"] += 1
        frames.append(frames[-1] * 2)

    plain, fused = (({"u": field(), "bias": np.ones(5), "t": 0}, [field()]) for _ in range(2))
    step(*plain)
    fusejit.fuse(step, backend="checker", strict=True)(*fused)
    (state, frames), (want, wanted_frames) = fused, plain
    xr.testing.assert_identical(state["u"], want["u"])
    xr.testing.assert_identical(frames[1], wanted_frames[1])
    np.testing.assert_array_equal(state["bias"], want["bias"], strict=True)
    assert (type(state["bias"]), type(state["u"].data), state["t"]) == (np.ndarray, np.ndarray, 1)


def test_explain_leaves_coordinates_and_attributes():
    def annotate(a):
        a.coords["depth"] += 1
        a.attrs["history"].append("doubled")
        return a * 2

    a = field().assign_coords(depth=("y", np.zeros(7))).assign_attrs(history=[])
    assert fusejit.fuse(annotate, backend="checker").explain(a).kernels
    assert (a.depth.max(), a.attrs["history"]) == (0, [])


def test_a_value_kept_in_the_attributes_is_real():
    def doubled(a):
        return (a * 2).assign_attrs(first=a[0].data + 1)

    first = fusejit.fuse(doubled, backend="checker")(field()).attrs["first"]
    assert type(first) is np.ndarray
    np.testing.assert_array_equal(first, random(7, 5)[0] + 1)


def test_a_computed_index():
    def relabel(a):
        return a.assign_coords(y=a.max("x"))

    xr.testing.assert_identical(fusejit.fuse(relabel, backend="checker")(field()), relabel(field()))


def test_a_refusal_inside_xarray_names_the_users_line():
    with pytest.raises(fusejit.NotFusible, match=r"test_xarray\.py:\d+"):
        fusejit.fuse(lambda a: a.cumsum("y"), strict=True)(field())


heat = da.ones(3)


def test_an_attribute_is_not_the_global_of_the_same_name():
    plan = fusejit.fuse(lambda data: data.heat * 2, backend="checker").explain(field().to_dataset())
    assert (len(plan.kernels), plan.library_calls) == (1, ())


def test_data_kept_in_any_container_is_real():
    def keep(a, state, history):
        state["last"] = (a.data * 2, 1)
        history.append(a.data + 1)

    state, history = {}, collections.deque()
    fusejit.fuse(keep, backend="checker")(field(), state, history)
    assert (type(state["last"][0]), type(history[0])) == (np.ndarray, np.ndarray)
    np.testing.assert_array_equal(history[0], random(7, 5) + 1)
