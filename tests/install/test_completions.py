"""The installed completions, by pressing Tab in real shells."""

import os
import subprocess

import pytest

from support.models import counting, write_model
from support.programs import BUILD, run
from support.terminal import open_terminal

NAMES = ["embed.weight", "layers.0.bias", "layers.1.bias", "odd name:$(touch x)'s", "up.0:w"]
SHELLS = {
    "bash": (["bash", "--rcfile", "rc"], ". /usr/share/bash-completion/bash_completion"),
    "zsh": (
        ["zsh", "--no-globalrcs"],
        "fpath+=(~/.local/share/zsh/*); autoload compinit; compinit -u",
    ),
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    run("cmake", "--install", BUILD, "--prefix", home / ".local")
    write_model(home / "my model/m.safetensors", dict.fromkeys(NAMES, counting("U8", [2])))
    (home / ".cache/huggingface/hub/models--org--tiny-model").mkdir(parents=True)
    return home


def read_until(terminal, mark):
    text = b""
    while mark not in text:
        text += os.read(terminal, 4096)
    return text


@pytest.fixture(params=SHELLS)
def shell_name(request):
    return request.param


@pytest.fixture
def complete(shell_name, home):
    """`complete(keys)` gives the words of the line that these keys make."""
    command, set_up = SHELLS[shell_name]
    for name in ("rc", ".zshrc"):
        (home / name).write_text(f"{set_up}\nPS1=ready\nshow() {{ printf '%s\\n' \"$@\" >words; }}")
    path = f"{home}/.local/bin:{home}/.local/sbin:/usr/bin:/bin"
    environment = {"HOME": home, "PATH": path, "TERM": "xterm"}

    def type_line(keys):
        ours, theirs = open_terminal(200)
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        shell = subprocess.Popen(["setsid", "-c", *command], cwd=home, env=environment, **streams)
        try:
            read_until(ours, b"ready")
            os.write(ours, f"{keys}\x05; exit\x01show \n".encode())
            shell.wait(30)
        finally:
            shell.kill()
            os.close(ours)
            os.close(theirs)
        assert not (home / "x").exists()
        return (home / "words").read_text().splitlines()

    return type_line


@pytest.mark.parametrize(
    ("keys", "last_word"),
    [
        ("safetensors-fs che\t", "check"),
        ("safetensors-fs diff a b --j\t", "--json"),
        ("safetensors-fs ls my\tm\t", "my model/m.safetensors"),
        ("safetensors-fs ls -o partial,dtype=b\t", "partial,dtype=bf16"),
        ("safetensors-fs ls -o partial,like=my\tm\t", "partial,like=my model/m.safetensors"),
        ("safetensors-fs cat my\\ model em\t", "embed.weight"),
        ("safetensors-fs cat ~/'my model' em\t.npy", "embed.weight.npy"),
        ("safetensors-fs cat 'my model' embed.weight la\t1\t", "layers.1.bias"),
        ("safetensors-fs cat 'my model' od\t", NAMES[3]),
        ("safetensors-fs cat 'my model' up.0:\t", "up.0:w"),
        ("safetensors-fs cat -o layout=nested 'my model' em\tw\t", "embed/weight"),
        ("safetensors-fs cat 'my model' .rep\tst\t", ".reports/stats.txt"),
        ("safetensors-fs cat 'my model' embed.weight.am\t.sv\t", "embed.weight.amax.svg"),
        ("safetensors-fs diff a b --sort r\t", "relative"),
        ("safetensors-fs ls hf:\t", "hf:org/tiny-model"),
        ("mount.safetensors hf:o\t", "hf:org/tiny-model"),
        ("mount.safetensors --fore\t", "--foreground"),
        ("mount.safetensors a b -o dir\t", "direct_io"),
    ],
)
def test_tab(complete, keys, last_word):
    assert complete(keys)[-1] == last_word


@pytest.mark.parametrize("quote", "'\"")
def test_tab_inside_quotes(complete, shell_name, quote):
    closing = quote if shell_name == "zsh" else ""  # bash closes it itself.
    assert complete(f"safetensors-fs cat 'my model' {quote}odd n\t{closing}")[-1] == NAMES[3]
