// safetensors-fs: the same tree as the mount, where FUSE is not available.
#include <malloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/error.h"
#include "base/redaction.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/unicode.h"
#include "cli/commands/commands.h"
#include "cli/help.h"
#include "client/gpu_check/command.h"
#include "io/local/local_source.h"

namespace stfs {
namespace {

// CLI11 takes its arguments backwards, and gives "[a,b]", "{}", "%%" and "++" meanings of its own.
// Our arguments are paths, which mean the same after "./".
std::vector<std::string> arguments_for_parser(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    const std::string word = argv[i];
    const bool is_list = word.starts_with('[') && word.ends_with(']');
    const bool is_special = is_list || word == "{}" || word == "%%" || word == "++";
    arguments.push_back(is_special ? "./" + word : word);
  }
  return arguments;
}

struct Slip {
  std::string mistake;
  std::string advice;
};

// Explains the first of the words that `command` had no place for. A flag comes first, since the
// words after it may be its value.
Slip slip_among(std::span<const std::string> strays, const CLI::App& command) {
  const auto flag = std::ranges::find_if(
      strays, [](const std::string& word) { return word.starts_with('-') && word != "--"; });
  if (command.get_parent() == nullptr && flag != strays.begin()) {
    NearestNames nearest(strays[0]);
    for (const CLI::App* each : command.get_subcommands({})) {
      if (!each->get_group().empty()) nearest.offer(each->get_name());
    }
    return {"unknown command " + quote(strays[0]), nearest.suggestion()};
  }
  const bool takes_options = command.get_option_no_throw("-o") != nullptr;
  if (flag == strays.end()) {
    const std::string& word = strays[strays[0] == "--" && strays.size() > 1 ? 1 : 0];
    return {"unexpected argument " + quote(word),
            takes_options ? suggest_as_option(word, OptionScope::tree) : ""};
  }
  const std::string name = flag->substr(0, flag->find('='));
  NearestNames nearest(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;
    for (const std::string& known : option->get_lnames()) nearest.offer(known);
  }
  std::vector<std::string> flags = nearest.names();
  for (std::string& known : flags) known.insert(0, "--");
  return {"unknown flag " + quote(name), flags.empty() && takes_options
                                             ? suggest_as_option(name, OptionScope::tree)
                                             : did_you_mean(flags)};
}

class Program {
 public:
  explicit Program(const Streams& streams) : streams_(streams) {
    app_.set_version_flag("-V,--version", "safetensors-fs " STFS_VERSION);
    app_.get_formatter()->column_width(26);
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.group("Commands")->require_subcommand(0, 1);
    add_ls();
    add_cat();
    add_check();
    add_diff();
    add_history();
    add_export();
    add_complete();
    add_gpu_check();
    app_.footer(help::program());  // Last, or commands would inherit it.
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(arguments_for_parser(argc, argv));
      if (app_.get_subcommands().empty()) {
        streams_.out.write(app_.help());
        return status_trouble;
      }
    } catch (const CLI::CallForVersion& version) {
      streams_.out.write(fmt::format("{}\n", version.what()));
    } catch (const CLI::CallForHelp&) {
      streams_.out.write(app_.help());
    } catch (const CLI::ParseError& error) {
      const std::vector<CLI::App*> chosen = app_.get_subcommands();
      const CLI::App& command = chosen.empty() ? app_ : *chosen[0];
      const std::vector<std::string> strays = app_.remaining(true);
      const auto [mistake, advice] =
          strays.empty() ? Slip{error.what()} : slip_among(strays, command);
      fail(EINVAL, "{}{} 'safetensors-fs {}--help'", mistake,
           advice.empty() ? "; see" : advice + " See",
           chosen.empty() ? "" : command.get_name() + ' ');
    }
    return status_;
  }

 private:
  static void add_options(CLI::App* command, const char* flag, Operand& model, const char* text) {
    command->add_option(flag, model.option_lists, text)
        ->allow_extra_args(false)
        ->option_text("OPTION,...");
  }

  static void add_operand(CLI::App* command, const char* name, std::string& to, const char* text) {
    command->add_option(name, to, text)->required()->option_text(" ");
  }

  CLI::App* add_command(const char* name, const char* purpose, const std::string& examples,
                        const char* operand = "SOURCE") {
    CLI::App* command = app_.add_subcommand(name, purpose)->footer(examples);
    add_operand(command, operand, model_.source,
                "A file, a folder, hf:ORG/NAME, hf://ORG/NAME or a URL");
    add_options(command, "-o", model_, "As for a mount; see 'safetensors-fs --help'");
    return command;
  }

  // Adds --json, and the flag of one other form that excludes it.
  void add_form_flags(CLI::App* command, const char* flag, Form form, const char* text) {
    CLI::Option* json = command->add_flag_callback(
        "--json", [this] { form_ = Form::json; }, "Print JSON, with exact figures");
    command
        ->add_flag_callback(
            flag, [this, form] { form_ = form; }, text)
        ->excludes(json)
        ->option_text(" ");
    json->option_text(" ");
  }

  void add_ls() {
    CLI::App* command = add_command("ls", "List the tensors", help::ls);
    add_form_flags(command, "--layers", Form::layers, "Fold repeated layers into one line");
    command->callback([this] { status_ = run_ls(streams_, model_, form_); });
  }

  void add_cat() {
    CLI::App* command = add_command("cat", "Write out tensors, views or exports", help::cat());
    command->add_option("PATH", paths_, "As it would be below the mountpoint")
        ->required()
        ->option_text("...");
    command->callback([this] { status_ = run_cat(streams_, model_, paths_); });
  }

  void add_check() {
    CLI::App* command = add_command("check", "Look for damage, NaN and infinity", help::check);
    add_form_flags(command, "--layers", Form::layers, "Show a grid of the largest magnitudes");
    command->callback([this] { status_ = run_check(streams_, model_, form_); });
  }

  void add_diff() {
    CLI::App* command = add_command("diff", "Compare two models", help::diff, "A");
    add_operand(command, "B", b_.source, "The model to compare it with");
    add_options(command, "-a", a_, "Like -o, for A alone");
    add_options(command, "-b", b_, "Like -o, for B alone");
    add_form_flags(command, "--layers", Form::layers, "Show a grid of the relative differences");
    command->add_option("--sort", sort_, "name (the default), or relative for the worst first")
        ->check(CLI::IsMember({"name", "relative"}))
        ->option_text("ORDER");
    command->callback([this] {
      a_.source = model_.source;
      for (std::vector<std::string>* own : {&a_.option_lists, &b_.option_lists}) {
        own->insert(own->begin(), model_.option_lists.begin(), model_.option_lists.end());
      }
      status_ = run_diff(streams_, a_, b_, form_, sort_ == "relative");
    });
  }

  void add_history() {
    CLI::App* command = app_.add_subcommand("history", "Follow a training run's checkpoints")
                            ->footer(help::history);
    command->add_option("RUN", paths_, "A folder of numbered checkpoints, or several SOURCEs")
        ->required()
        ->option_text("...");
    add_options(command, "-o", model_, "For each checkpoint; see 'safetensors-fs --help'");
    add_form_flags(command, "--svg", Form::svg, "Write a figure");
    command->callback([this] { status_ = run_history(streams_, paths_, model_, form_); });
  }

  void add_export() {
    CLI::App* command =
        add_command("export", "Write the model to a new folder", help::export_model);
    add_operand(command, "FOLDER", folder_, "It must be missing or empty");
    command->add_option("--format", format_, "safetensors (the default) or pytorch")
        ->option_text("FORMAT");
    command->add_option("--part", part_, "Be job K, from 0, of N that fill FOLDER; needs shard=")
        ->option_text("KofN");
    command->callback([this] { status_ = run_export(streams_, model_, folder_, format_, part_); });
  }

  void add_complete() {
    CLI::App* command = add_command("complete", "List paths, for a shell", "")->group("");
    command->add_option("START", start_, "What has been typed");
    command->callback([this] { status_ = run_complete(streams_, model_, start_); });
    app_.add_subcommand("list-cached", "List hf: models, for a shell")->group("")->callback([this] {
      status_ = run_list_cached(streams_);
    });
  }

  void add_gpu_check() {
    gpu_check::Settings& settings = gpu_check_.settings;
    CLI::App* command =
        app_.add_subcommand("gpu-check", "Test and time the GPU path on this machine")
            ->footer(help::gpu_check);
    command->add_flag("--json", gpu_check_.json, "Print JSON");
    command->add_option("--device", settings.device, "The GPU's ordinal")->capture_default_str();
    command->add_option("--size", settings.mebibytes, "MiB to time; it needs as much in $TMPDIR")
        ->check(CLI::Range(1, 1 << 16))
        ->capture_default_str();
    command->add_flag("!--no-mount", settings.may_mount,
                      "Do without FUSE, even if it is available");
    command->add_flag(gpu_check::worker_flag, gpu_check_.is_worker)->group("");
    command->add_option(gpu_check::relay_flag, gpu_check_.relayed_source)->group("");
    command->callback([this] { status_ = gpu_check::run(gpu_check_); });
  }

  const Streams& streams_;
  gpu_check::Arguments gpu_check_;
  CLI::App app_{"Reads a model's tensors without a mount.", "safetensors-fs"};
  Operand model_, a_, b_;
  std::vector<std::string> paths_;
  std::string start_;
  std::string folder_;
  std::string format_ = "safetensors";
  std::optional<std::string> part_;
  std::string sort_ = "name";
  Form form_ = Form::table;
  int status_ = status_fine;
};

// Whatever the parent had set, a closed pipe ends us quietly, and passing the limit on file size is
// a write error like a full disk.
void set_up_signals() {
  sigset_t pipe;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  sigprocmask(SIG_UNBLOCK, &pipe, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_IGN);
}

int run(int argc, char** argv) {
  set_up_signals();
  raise_descriptor_limit();
  // Otherwise each thread's heap keeps the large buffers that it has freed.
  mallopt(M_MMAP_THRESHOLD, 128 * KiB);
  Output out(STDOUT_FILENO, "standard output");
  try {
    const Streams streams{out, STDERR_FILENO};
    const int status = Program(streams).run(argc, argv);
    // gpu-check prints through stdio.
    if (std::fflush(stdout) != 0) fail_errno("cannot write to standard output");
    out.finish();
    return status;
  } catch (const std::exception& error) {
    // The standard library's exceptions quote paths too, and have not been redacted as an Error is.
    std::fprintf(stderr, "safetensors-fs: %s\n",
                 printable(without_secrets(message_of(error))).c_str());
    return status_trouble;
  }
}

}  // namespace
}  // namespace stfs

int main(int argc, char** argv) {
  return stfs::run(argc, argv);
}
