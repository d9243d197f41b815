"""`metalloid tune` on the manifest and the list of shapes of the matmul probes."""

import json
import shutil
from pathlib import Path

import pytest
from tuning_support import FIXTURES, by_variant, statuses, sweep

COMMAND = "variants_enhanced.json --shapes SIZES.md"


def shape(n=200, k=96, op="matmul", batch=1, m=1, tb=1):
    return f"op={op} | batch={batch} | m={m} | n={n} | k={k} | tA=0 | tB={tb}:\n"


def variant(name, kernel="defaults", supports=None, **more):
    flags = {"transposeA": False, "transposeB": True, "smallK": True, "smallMN": True, "batch": False, "bias": False}
    flags |= {"accumulate": False, "functionName": kernel, "expectedTransposeA": False, "expectedTransposeB": True}
    return {"name": name, "library": "m1", "supports": flags | (supports or {})} | more


def write(*variants, sizes=None, **backends):
    shutil.copy(FIXTURES / "m1.metal", ".")
    listed = ({"m1_optimized_v4": variants} if variants else {}) | backends
    Path("variants_enhanced.json").write_text(json.dumps(listed, indent=2))
    Path("SIZES.md").write_text(sizes or shape())


def test_geometry_comes_from_the_tokens_of_the_name(anywhere):
    write(
        variant("nt_bn64_col_vec4_tgread_bk16_tg32", "bn64_tg32"),
        variant("nt_tgread_bnx"),
        variant("nt_single_tg_tg64", "single_tg"),
        variant("nt_small_k_bn256", "small_k"),
        variant("nt_bn64_tg64", "bn64_tg32"),
        variant("nt_single_tg64", "single_tg"),
        variant("nt_colbn64_subtg8_tg32", "bn64_tg32"),
    )
    report = sweep(anywhere, COMMAND)
    assert list(statuses(report).values()) == ["ok", "ok", "ok", "ok", "wrong", "ok", "ok"]
    assert report["results"][0]["parameters"] == {"bn": 64, "tg": 32, "kernel": "bn64_tg32"}
    assert 1e-4 < report["results"][0]["max_rel_error"] < 5.2e-4
    assert report["shapes"][0]["reference"] == "matmul in float32"


def test_any_back_end_and_the_override_of_a_name(cli):
    same = variant("nt", "no_such_kernel", kernel_name_override="defaults", tileBM=None, baseline=None)
    write(same, mine=[variant("nt", kernel_name_override=None)], empty=[], _note="A comment.")
    results = sweep(cli, COMMAND)["results"]
    assert [(each["backend"], each["variant"], each["status"]) for each in results] == [
        ("m1_optimized_v4", "nt", "ok"),
        ("mine", "nt", "ok"),
    ]
    assert [each["best"] for each in results].count(True) == 1


def test_what_cannot_be_called_is_skipped_with_the_reason(cli):
    write(
        variant("off", enabled=False),
        variant("knobs", "with_knobs"),
        variant("nt_gelu"),
        variant("some_n", supports={"supportedNValues": [896]}),
        variant("this_n", supports={"supportedNValues": [200]}, enabled=True),
        variant("large_m", supports={"smallMN": False}),
        mps=[{"name": "apple", "supports": variant("")["supports"]}],
        mlx=[variant("steel", library="absent")],
    )
    results = by_variant(sweep(cli, COMMAND))
    assert results.pop("this_n")["status"] == "ok"
    assert {each["status"] for each in results.values()} == {"skipped"}
    words = {"off": "disabled", "knobs": "bindings are unknown", "nt_gelu": "activation", "some_n": "supportedNValues"}
    for name, word in (words | {"large_m": "smallMN", "apple": "Apple's MPS", "steel": "bindings"}).items():
        assert word in results[name]["reason"]


def test_a_kernel_may_leave_out_the_bindings_that_it_does_not_need(cli):
    write(*(variant(name, name) for name in ["without_m", "sizes_moved", "empty"]))
    assert statuses(sweep(cli, COMMAND)) == {"without_m": "ok", "sizes_moved": "skipped", "empty": "wrong"}


def test_the_flags_of_supports_pick_the_shapes(cli):
    sizes = [shape(), shape(k=48), shape(tb=0), shape(op="matmul_bias_add")]
    sizes += [shape(op="matmul_alpha_beta", batch=14), shape(m=4)]
    write(
        variant("plain", supports={"smallK": False}),
        variant("entry", supports={"bias": True, "functionNameBias": "with_bias"}),
        variant("only_bias", "with_bias", {"bias": True}),
        variant("claims", supports={"bias": True, "batch": True, "accumulate": True, "functionNameBias": None}),
        m1_optimized=[variant("first", "k_by_n", {"expectedTransposeB": None})],
        sizes="".join(sizes),
    )
    ran = {}
    for result in sweep(cli, COMMAND)["results"]:
        ran[result["variant"]] = ran.get(result["variant"], "") + {"ok": "x", "skipped": "-"}[result["status"]]
    assert ran == {"plain": "x-----", "entry": "xx-x--", "only_bias": "---x--", "claims": "xx----", "first": "--x---"}


def test_faulty_variants_lose_and_the_sweep_goes_on(anywhere):
    faults = ["crash", "idle", "hang", "overrun", "inexact", "absent", "slow"]
    write(*(variant(name, name) for name in faults), variant("broken", library="broken"), variant("gone", library="x"))
    Path("broken.metal").write_text("kernel void defaults() { oops; }")
    results = by_variant(sweep(anywhere, f"{COMMAND} --timeout 1.5 --iterations 2"))
    assert [name for name, each in results.items() if each["best"]] == ["slow"]
    for name, status, words in [
        ("crash", "failed", "crashed" if anywhere.device == "cpu" else ""),
        ("hang", "failed", "timed out after 1.5 s"),
        ("broken", "failed", "broken.metal:1:26: error"),
        ("absent", "failed", 'variants_enhanced.json: m1_optimized_v4[5]("absent")'),
        ("gone", "failed", "x.metal"),
        ("idle", "wrong", "200 of the 200 elements of output were never written"),
        ("overrun", "wrong", "wrote out of bounds, at output[240]"),
        ("inexact", "wrong", "are off"),
    ]:
        assert (results[name]["status"], words in results[name]["reason"]) == (status, True), results[name]
    assert results["inexact"]["max_abs_error"] > 0.01


def test_check_finds_a_race_that_gives_the_right_answer(cli):
    write(variant("race", "race"), variant("clean"))
    assert statuses(sweep(cli, COMMAND)) == {"race": "ok", "clean": "ok"}
    results = by_variant(sweep(cli, f"{COMMAND} --check"))
    assert (results["race"]["status"], results["race"]["best"]) == ("wrong", False)
    assert "race" in results["race"]["reason"] and "m1.metal" in results["race"]["findings"][0]
    assert (results["clean"]["best"], results["clean"]["findings"]) == (True, [])


@pytest.mark.parametrize("by_flag", [False, True])
def test_each_variable_has_a_flag(cli, monkeypatch, by_flag):
    sizes = f"# Sizes\n\n  {shape()}    backend=b: 2280 calls\n    backend=a: 1\nProse.\n- {shape(n=64)}"
    write(sizes=sizes, **{name: [variant(name)] for name in "abc"})
    variables = {"iterations": "BENCH_ITERS", "warmup": "BENCH_WARMUP", "backends": "BACKENDS"}

    def run(**settings):
        with monkeypatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(f"MATMUL_{variables.get(name, name.upper())}", "overruled" if by_flag else value)
            flags = [f"--{name.replace('_', '-')} {value}" for name, value in settings.items() if by_flag]
            report = sweep(cli, " ".join([COMMAND, *flags]))
        return report, "".join(each["variant"] for each in report["results"])

    report, ran = run()
    assert (ran, report["iterations"], report["warmup"]) == ("abcabc", 8, 2)
    report, ran = run(iterations="3", warmup="0", backends="c,a")
    assert (ran, report["warmup"], {each["samples"] for each in report["results"]}) == ("acac", 0, {3})
    assert run(compare_all="false")[1] == "babc"


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("MATMUL_BENCH_ITERS", "many", "MATMUL_BENCH_ITERS: 'many' is not a count"),
        ("MATMUL_BENCH_ITERS", "0", "1 to 100000"),
        ("MATMUL_COMPARE_ALL", "maybe", "true or false"),
        ("MATMUL_BACKENDS", "m1_optimized_v5", "did you mean 'm1_optimized_v4'"),
    ],
)
def test_a_bad_variable(cli, monkeypatch, variable, value, message):
    write(variant("nt"))
    monkeypatch.setenv(variable, value)
    assert message in cli(f"tune {COMMAND}", status=2).stderr


def test_a_library_is_rebuilt_only_when_it_changes(cli):
    write(variant("nt"), variant("other", library="other"))
    Path("other.metal").write_text('#include "part.h"\n')
    Path("part.h").write_text(Path("m1.metal").read_text())
    sweep(cli, COMMAND)
    Path("m1.metal").touch()
    assert sweep(cli, COMMAND)["compiled"] == 0
    Path("part.h").write_text(Path("m1.metal").read_text().replace("out[n] = half(sum)", "out[n] = half(-sum)"))
    report = sweep(cli, COMMAND)
    assert (report["compiled"], statuses(report)) == (1, {"nt": "ok", "other": "wrong"})


def test_losers_are_disabled_and_the_rest_of_the_file_is_kept(cli):
    write()
    supports = json.dumps(variant("")["supports"])

    def entry(name, kernel, more=""):
        first = f'\t\t{{ "name" : "{name}",{more} "library":"m1", "supports": {supports},'
        return f'{first}\r\n\t\t  "kernel_name_override": "{kernel}"'

    def text(slow, wrong):
        entries = [entry("fast", "defaults", ' "note": "caf\\u00e9 é ]}\\"", "x": 1.50e0,')]
        entries += [entry("slow", "slow", f' "enabled" :  {slow},'), entry("wrong", "idle") + wrong]
        entries += [entry("base", "slow", ' "baseline": true,'), entry("knobs", "with_knobs")]
        return ('\ufeff{\r\n\t"b": [\r\n' + " },\r\n".join(entries) + ' }\r\n\t],\t"a": null\r\n}').encode()

    path = Path("variants_enhanced.json")
    path.write_bytes(text("true", ""))
    sweep(cli, COMMAND)
    assert path.read_bytes() == text("true", "")
    sweep(cli, f"{COMMAND} --disable-losers")
    assert path.read_bytes() == text("false", ',\r\n\t\t  "enabled": false')


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (variant("nt", enabled="yes"), '[1]("nt").enabled: expected true or false, but got "yes"'),
        (variant("nt", supports={"bias": 1}), '[1]("nt").supports.bias: expected true or false'),
        (variant("nt", library=None), '[1]("nt"): "library" is missing'),
        (variant("nt_bn0"), '[1]("nt_bn0"): bn0 is no usable size'),
        ({"library": "m1"}, '[1]: "name" is missing'),
    ],
)
def test_a_mistake_names_its_file_and_entry(cli, entry, message):
    write(variant("fine"), entry)
    assert f"variants_enhanced.json: m1_optimized_v4{message}" in cli(f"tune {COMMAND}", status=2).stderr


def test_a_list_that_is_cut_off_and_shapes_as_csv(cli):
    write(variant("nt"), sizes=shape() + shape() + "op=matmul | batch=1 | m=1 | n=89")
    result = cli(f"tune {COMMAND} --device cpu --json")
    assert "SIZES.md:3: this shape is left out" in result.stderr
    assert [each["shape"] for each in json.loads(result.stdout)["results"]] == [
        "op=matmul batch=1 m=1 n=200 k=96 tA=0 tB=1"
    ]
    Path("s.csv").write_text("N,K\n200,96\n")
    assert statuses(sweep(cli, "variants_enhanced.json --shapes s.csv")) == {"nt": "ok"}
    Path("SIZES.md").write_text("\n" + shape(n="wide"))
    assert "SIZES.md:2: expected a whole number" in cli(f"tune {COMMAND}", status=2).stderr
