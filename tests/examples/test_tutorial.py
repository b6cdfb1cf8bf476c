"""The tutorial runs, and each lesson's kernel shows what its text says."""

from examples import tutorial


def test_each_lesson_prints_its_kernel_and_is_checked(capsys):
    tutorial.main()
    *lessons, _ = capsys.readouterr().out.split("The result equals NumPy's")
    naive, tiled, buffered, vectorised, sliding = (
        lesson.partition("def blur(")[2] for lesson in lessons
    )
    assert "cuda.threadIdx" in naive
    assert "shared" not in naive + sliding
    assert "rows = cuda.shared.array(320, float32)" in tiled
    assert "% 2" in buffered
    assert "load_span" in vectorised
    assert "store_span" in vectorised
    assert sliding.count("image[") == 3
