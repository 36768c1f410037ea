"""Tables of timings, as people type them and spreadsheets save them."""

import pytest
from support import blamed_ids, paceline, report_of


def read(table):
    return report_of("diagnose", "-", input=table.encode())


def column(table, key):
    return [run[key] for run in read(table)["runs"]]


@pytest.mark.parametrize(
    "table",
    [
        "GPUs;step time (s);samples/s\n1;1,250;1.422,5\n2;1,5;2 400\n",
        "GPUs\tstep time (s)\tsamples/s\n1\t1,25\t1\u202f422,5\n2\t1,5\t2'400\n",
        "GPUs,step time,samples/s\n-,ms,\n1,1250,1422.5\n2,1500,2400\n",
        'GPUs,step time (s),samples/s,note\n1,1.25,"1,422.5","two\nlines"\n2,1.5,2400,\n',
        "GPUs,step time (s),samples/s\n\uff11,\uff11\uff0e\uff12\uff15,1422.5\n2,1.5,2400\n",
        "| GPUs | step time (s) | samples/s\n|---|---|---\n| 1 | 1.25 | 1422.5 |\n| 2 | 1.5 | 2400 |\n",
        "| GPUs | step time (s) | samples/s |\n|---|---|---|\n| 1 | 1.25 | 1422.5\n| 2 | 1.5 | 2400 |\n",
    ],
)
def test_a_table_as_spreadsheets_save_it_and_people_type_it(table):
    runs = read(table)["runs"]
    figures = [(run["world_size"], run["step_seconds"], run["samples_per_second"]) for run in runs]
    assert figures == [(1, 1.25, 1422.5), (2, 1.5, 2400)]


def test_a_table_goes_on_after_a_run_with_no_time():
    table = b"gpus,epoch time\n1,OOM\n2,10:00\n4,hangs\n8,5:00\n"
    assert [run["epoch_seconds"] for run in report_of("diagnose", "-", input=table)["runs"]] == [600, 300]


@pytest.mark.parametrize(
    ("table", "key", "figures"),
    [
        ("GPUs;samples/s\n1;950\n2;1.850\n", "samples_per_second", [950, 1850]),
        ("GPUs;samples/s\n1;950\n2;1,850\n", "samples_per_second", [950, 1850]),
        ("GPUs;step time;samples/s\n1;0,5;1.200\n2;0,6;2.000\n", "samples_per_second", [1200, 2000]),
        ("GPUs\tsamples/s\n1\t20\n128\t2,400\n", "samples_per_second", [20, 2400]),
        ("GPUs\tstep time (s)\n1\t0,950\n2\t1,020\n", "step_seconds", [0.95, 1.02]),
        ("GPUs\t1\t2\nstep time (s)\t0,950\t1,020\n", "step_seconds", [0.95, 1.02]),
        ("GPUs;step time (s)\n1;1,250\n2;1,500\n", "step_seconds", [1.25, 1.5]),
        ("GPUs;step time (s)\n1;1.250\n2;1.500\n", "step_seconds", [1.25, 1.5]),
        ("GPUs;torch;step time (s)\n1;2.1;1,250\n2;2.1;1,500\n", "step_seconds", [1.25, 1.5]),
        ("GPUs,epoch time\n1,1:10:00 AM\n2,12:36:00 AM\n", "epoch_seconds", [4200, 2160]),
        ("| set-up | GPUs | epoch |\n| a | 1 | 30 min |\n| b \\| amp | 2 | 16 min |\n", "epoch_seconds", [1800, 960]),
    ],
)
def test_a_figure_is_read_like_the_others_of_its_table(table, key, figures):
    assert column(table, key) == pytest.approx(figures)


@pytest.mark.parametrize(
    "table",
    [
        "GPUs,TFLOPS/GPU,tokens/s/GPU\n8,150,3000\n16,148,2950\n",
        "GPUs,TFLOP/s/GPU,tokens/s/GPU\n8,150,3000\n16,148,2950\n",
        "GPU,GPU power,# GPUs,tokens/s/GPU\n3090,250,8,3000\n3090,240,16,2950\n",
        "tokens/s/GPU,CPUs per GPU,GPUs\n3000,4,8\n2950,4,16\n",
        "nodes,GPUs per node,tokens/s/GPU\n1,8,3000\n2,8,2950\n",
        "set-up,tokens/s/GPU\n1 node x 8 GPUs,3000\n2 nodes x 8 GPUs,2950\n",
    ],
)
def test_a_rate_of_one_gpu_is_multiplied_by_their_number_alone(table):
    assert (column(table, "world_size"), column(table, "samples_per_second")) == ([8, 16], [24000, 47200])


@pytest.mark.parametrize(("name", "kinds"), [("model", ("resnet18", "vit-l")), ("precision", ("fp16", "fp32"))])
@pytest.mark.parametrize(("minutes", "blamed"), [(52, []), (95, ["poor-scaling"])])
def test_a_row_is_compared_with_its_own_series(name, kinds, minutes, blamed):
    table = "{0},GPUs,epoch time (min)\n{1},1,10\n{1},2,5.2\n{2},1,100\n{2},2,{3}\n".format(name, *kinds, minutes)
    report = read(table)
    assert blamed_ids(report) == blamed
    assert ("1.05x" if blamed else "1.92x") in report["summary"]


def test_rows_of_different_models_show_no_scaling():
    report = read("model,GPUs,epoch time (min)\nresnet18,1,10\nvit-l,2,52\n")
    assert (report["verdict"], report["comparisons"][0]["speedup"]) == ("undecided", None)


def test_one_model_may_be_spelt_in_two_ways():
    assert read("model,GPUs,epoch time (min)\nResNet-50,1,10\nresnet50,2,5.2\n")["verdict"] == "healthy"


def test_a_workbook_is_to_be_saved_as_csv(tmp_path):
    (tmp_path / "times.xlsx").write_bytes(b"PK\x03\x04" + bytes(30))
    assert b"times.xlsx: a workbook; save its table as CSV" in paceline("diagnose", tmp_path / "times.xlsx").stderr
