#include "cli/bench/bench.h"
#include "cli/commands.h"
#include "cli/errors.h"
#include "cli/selftest.h"
#include "cli/tune.h"
#include "cli/worker.h"

#include <metalloid/version.hpp>

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>

#include <string>
#include <vector>

namespace metalloid::cli {
namespace {

void add_repeatable(CLI::App& verb, const std::string& flag, std::vector<std::string>& values, const std::string& form,
                    const std::string& help) {
  verb.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

CLI::Option* add_choice(CLI::App& verb, const std::string& flag, std::string& value,
                        const std::vector<std::string>& choices, const std::string& help) {
  return verb.add_option(flag, value, help)
      ->type_name(fmt::format("{}", fmt::join(choices, "|")))
      ->check(CLI::IsMember(choices).description(""));
}

void add_kernel_flags(CLI::App& verb, KernelFlags& flags) {
  verb.add_option("FILE", flags.file, "Metal Shading Language source, or a library file")->type_name("")->required();
  verb.add_option("--kernel", flags.kernel, "The kernel, if the file has several")->type_name("NAME");
  add_repeatable(verb, "-I", flags.include_dirs, "DIR", "Search DIR for included files");
  add_repeatable(verb, "-D", flags.defines, "NAME[=VALUE]", "Define a macro");
  add_repeatable(verb, "--constant", flags.constants, "NAME=VALUE", "Set a function constant");
  add_choice(verb, "--math", flags.math, {"safe", "relaxed", "fast"}, "Math mode (default: safe)");
  add_choice(verb, "--dialect", flags.dialect, {"portable", "native"},
             "portable (default) refuses what Apple's compiler refuses");
  verb.add_flag("--tf32", flags.tf32, "Let NVIDIA's tensor cores multiply float matrices, at less precision");
  verb.add_flag("--debug", flags.debug, "Make assert live");
  verb.add_option("--threadgroup", flags.threadgroup, "Threads in one threadgroup")->type_name("X[,Y,Z]");
  verb.add_option("--timeout", flags.timeout, "Deadline of each compilation and launch (default: 30; 0: none)")
      ->type_name("SECONDS");
  verb.add_flag("--json", flags.json, "Print JSON");
}

void add_compile_flags(CLI::App& verb, CompileFlags& flags) {
  add_kernel_flags(verb, flags);
  verb.add_option("MORE", flags.more_files, "Further sources, for a library file")->type_name("");
  CLI::Option* list = verb.add_flag("--list", flags.list, "List kernels, arguments, struct layouts and constants");
  verb.add_option("--target", flags.target,
                  "cpu (default), avx2, avx512, neon, apple-m1, cuda, sm_80 and the like, or metal")
      ->type_name("TARGET");
  add_choice(verb, "--emit", flags.emit, {"llvm", "ptx", "asm"}, "Print the generated code")->excludes(list);
  verb.add_option("-o", flags.output, "Write a library file, or with --emit the code of one kernel")
      ->type_name("FILE")
      ->excludes(list);
}

void add_run_flags(CLI::App& verb, RunFlags& flags) {
  add_kernel_flags(verb, flags);
  verb.add_option("--device", flags.device, "cpu, cuda[:N] or metal[:N] (default: the best present)")
      ->type_name("DEVICE");
  CLI::Option* grid = verb.add_option("--grid", flags.grid, "Threads to run")->type_name("X[,Y,Z]");
  verb.add_option("--groups", flags.groups, "Threadgroups to run")->type_name("X[,Y,Z]")->excludes(grid);
  add_repeatable(verb, "--in", flags.in, "NAME[.FIELD]=VALUE", "An input: 1,2,3, FILE.npy, FILE.json or @OTHER");
  add_repeatable(verb, "--out", flags.out, "NAME=SHAPE[:DTYPE][:FILE.npy]",
                 "A zero-filled output, such as c=4x8; printed if no file is named");
  add_repeatable(verb, "--inout", flags.inout, "NAME=VALUE[:OUT.npy]", "An input that is also an output");
  add_repeatable(verb, "--threadgroup-memory", flags.threadgroup_memory, "NAME=BYTES",
                 "The length of a [[threadgroup(n)]] argument");
  verb.add_flag("--time", flags.time, "Report the median kernel time");
  verb.add_option("--trace", flags.trace, "Write a trace that Perfetto opens")->type_name("FILE");
}

void add_check_flags(CLI::App& verb, CheckFlags& flags) {
  add_run_flags(verb, flags);
  verb.add_flag("--strict", flags.strict, "Count warnings as findings");
  verb.get_option("--device")->description("Ignored: the checker runs on the CPU");
  verb.get_option("--debug")->description("Ignored: assert is always live");
  verb.get_option("--time")->description("Report the time of the checked launch");
  verb.get_option("--timeout")
      ->description("Deadline of the compilation and of each threadgroup (default: 30; 0: none)");
}

void add_tune_flags(CLI::App& verb, TuneFlags& flags) {
  const auto add = [&](const std::string& flag, auto& value, const std::string& form, const std::string& help) {
    return verb.add_option(flag, value, help)->type_name(form);
  };
  add("MANIFEST", flags.manifest, "", "The variants, as JSON")->required();
  add("--shapes", flags.shapes, "FILE", "The shapes, as CSV or Markdown (default: the manifest's own)");
  add("--folder", flags.folder, "DIR", "Where the manifest's paths start (default: its folder)");
  add("--device", flags.device, "DEVICE", "cpu, cuda[:N] or metal[:N] (default: the best present)");
  add("--iterations", flags.iterations, "N",
      "Timed samples (default: MATMUL_BENCH_ITERS, or 8 and more for the fastest)");
  add("--warmup", flags.warmup, "N", "Untimed samples (default: MATMUL_BENCH_WARMUP, or 2)");
  add("--backends", flags.backends, "A,B", "Sweep only these back ends or kernels (default: MATMUL_BACKENDS, or all)");
  add("--compare-all", flags.compare_all, "true|false",
      "With false, a shape that names a back end runs only that (default: MATMUL_COMPARE_ALL, or true)");
  add("--budget", flags.budget, "SECONDS", "Search by guidance for this long (default: try everything)");
  add("--timeout", flags.timeout, "SECONDS",
      "Deadline of each launch; six times it of compiling (default: 10; 0: none)");
  verb.add_flag("--check", flags.check, "Run the checker on each variant too");
  verb.add_flag("--restart", flags.restart, "Do not resume an interrupted sweep");
  add("--database", flags.database, "FILE", "The tuning database (default: METALLOID_TUNING_DB, or the user's)");
  verb.add_flag("--no-save", flags.no_save, "Do not store the winners");
  verb.add_flag("--disable-losers", flags.disable_losers, "Disable in the manifest what never won or tied");
  add("--html", flags.html, "FILE", "Write a page with charts and a roofline");
  add("--csv", flags.csv, "FILE", "Write the results as CSV");
  verb.add_flag("--json", flags.json, "Print JSON");
  verb.add_flag("--quiet", flags.quiet, "Show no progress");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Compile, run, check and tune Metal kernels on Apple GPUs, on NVIDIA GPUs and on the CPU.", "metalloid");
  app.set_version_flag("--version", fmt::format("metalloid {}", version()));
  app.require_subcommand(0, 1);

  bool devices_json = false;
  CLI::App* devices = app.add_subcommand("devices", "List the devices present, best first");
  devices->add_flag("--json", devices_json, "Print JSON");

  CompileFlags compile_flags;
  CLI::App* compile =
      app.add_subcommand("compile", "Write a library file, or check a file, list its kernels or show their code");
  add_compile_flags(*compile, compile_flags);

  RunFlags run_flags;
  CLI::App* run = app.add_subcommand("run", "Run one kernel");
  add_run_flags(*run, run_flags);

  CheckFlags check_flags;
  CLI::App* check = app.add_subcommand("check", "Run one kernel on the CPU, and report its races and bad accesses");
  add_check_flags(*check, check_flags);

  TuneFlags tune_flags;
  CLI::App* tune =
      app.add_subcommand("tune", "Sweep the variants of a kernel or an op, and keep the fastest right one");
  add_tune_flags(*tune, tune_flags);

  BenchOptions bench_options = {};
  CLI::App* bench = app.add_subcommand("bench", "Time Metalloid beside its peers");
  bench->add_option("PATTERN", bench_options.pattern, "Run the rows whose names contain this")->type_name("");
  bench->add_option("--device", bench_options.device, "cpu or cuda[:N]")->type_name("DEVICE");
  bench->add_flag("--json", bench_options.json, "Print JSON");

  SelftestFlags selftest_flags;
  CLI::App* selftest =
      app.add_subcommand("selftest", "Test this machine's devices, and print a report for a bug ticket");
  selftest->add_option("PATTERN", selftest_flags.pattern, "Run the cases whose names contain this")->type_name("");
  selftest->add_option("--device", selftest_flags.device, "cpu, cuda[:N] or metal[:N] (default: all)")
      ->type_name("DEVICE");

  // The Python package's `metalloid` command runs these two itself, and passes the other verbs to this program.
  CLI::App* generate = app.add_subcommand("generate", "Answer a prompt with a language model (in the Python package)");
  CLI::App* chat = app.add_subcommand("chat", "Talk with a language model (in the Python package)");
  for (CLI::App* verb : {generate, chat}) verb->allow_extras()->set_help_flag();

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    refuse("{}\nRun with --help for the usage.", error.what());
  }
  if (devices->parsed()) return devices_command(devices_json);
  if (compile->parsed()) return compile_command(compile_flags);
  if (run->parsed()) return run_command(run_flags);
  if (check->parsed()) return check_command(check_flags);
  if (tune->parsed()) return tune_command(tune_flags);
  if (bench->parsed()) return run_bench(bench_options);
  if (selftest->parsed()) return selftest_command(selftest_flags);
  for (const CLI::App* verb : {generate, chat}) {
    if (!verb->parsed()) continue;
    refuse("'{0}' is in the Python package: install that with `make python`, then run `.venv/bin/metalloid {0}`",
           verb->get_name());
  }
  refuse("name a verb\n{}", app.help());
}

}  // namespace
}  // namespace metalloid::cli

int main(int argc, char** argv) {
  metalloid::cli::remember_command_line(argv);
  return metalloid::cli::exit_status_of([&] { return metalloid::cli::dispatch(argc, argv); });
}
