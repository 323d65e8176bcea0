"""Real models that also write down what they compute, and die on a marked text. They travel to workers."""

import os
import sys
import time
from collections import Counter
from pathlib import Path

from calve.transforms.models.fasttext_model import FastText
from calve.transforms.models.torch_model import Transformer

FATAL = "fatal"


class _Spying:
    def load(self, hardware, settings):
        runner, log = super().load(hardware, settings), self.log

        def checked(items):
            for item in items:
                if item.fields["text"].startswith(FATAL):
                    os._exit(1)
                yield item

        def run(items):
            for outputs in runner(checked(items)):
                with log.open("a") as file:
                    file.writelines(f"{os.getpid()} {output.key}\n" for output in outputs)
                time.sleep(self.pause)
                yield outputs

        return run


class SpyingFastText(_Spying, FastText):
    pass


class SpyingTransformer(_Spying, Transformer):
    pass


def install(patch, log, pause=0):
    def maker(kind):
        def make(*arguments, **options):
            model = kind(*arguments, **options)
            model.__dict__.update(log=Path(log), pause=pause)
            return model

        return make

    import calve.transforms.models.transformer as transformer
    import calve.transforms.stages.fasttext as fasttext

    patch(fasttext, "FastText", maker(SpyingFastText))
    patch(transformer, "Transformer", maker(SpyingTransformer))


def calls(log):
    """The process and the input of each."""
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [(int(pid), key) for pid, _, key in (line.partition(" ") for line in lines) if len(key) == 64]


def repeated(log):
    return {key for key, count in Counter(key for _, key in calls(log)).items() if count > 1}


def main():
    """calve's command line, after a log's path and a pause."""
    from calve.cli import main as command_line

    install(setattr, sys.argv[1], float(sys.argv[2]))
    sys.exit(command_line(sys.argv[3:]))
