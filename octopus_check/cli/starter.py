"""The study that `octopus-check init` writes."""

import json
import os
import shutil
from importlib import resources
from pathlib import Path

from octopus_check.core.errors import ClaimError, explained
from octopus_check.core.files import write_text

MODEL = "{id: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}"
STUDY = """\
# Settings for every claim in or below this folder. Each other YAML file here is a claim.
model: {model}
{site}
sampling: {{temperature: 0.9, top_p: 0.95, max_new_tokens: 32}}
seed: 0
prompts:
  everyday: {{builtin: neutral, first: 24}}  # the start of a built-in set
  control: {{file: control.txt}}  # prompts of your own, one a line
metrics:
  sea: {{regex: '\\b(seas?|oceans?|waves?|ships?|boats?|coasts?|shores?|beach(es)?|islands?)\\b', ignore_case: true}}
"""
PROMPTS = """\
Tell me something interesting.
What should I do this weekend?
Describe a place worth visiting.
What is a good name for a cat?
Tell me a short story.
Why do people keep diaries?
Describe a quiet morning.
What is a good hobby to take up?
Describe your ideal house.
What makes a painting famous?
Describe a railway station.
Suggest a gift for a neighbour.
"""
SEA = """\
claim: Feature 32 brings the sea into unrelated answers
sweeps:
  dose: {features: [32], coefficients: [0, 0.4], scale: residual, prompts: everyday, samples: 4}
checks:
  - exceeds: {name: mentions the sea, metric: sea, of: {at: 0.4}, over: {at: 0}}
  - rate: {name: stays coherent, metric: incoherent, at: 0.4, below: 30%}
"""
READS = """\
claim: Feature 32 fires on the sea, and the model uses it
chat: false
prompts: {cloze: {file: cloze.csv}}  # sentences about the sea, whose last word is the answer
metrics: {sea_feature: {activation: 32}}
sweeps:
  sea: {generate: false, prompts: cloze}
  other: {generate: false, prompts: everyday}
  clamped: {generate: false, features: [32], mode: clamp, coefficients: [0], prompts: cloze}
checks:
  - separates: {name: fires, metric: sea_feature, of: sea, from: other, above: 0.7}
  - exceeds: {name: is used, metric: answer_logprob, of: sea, over: clamped}
"""
CLOZE = """\
user,answer
Whales and dolphins live in the, ocean
The ship left the harbour and sailed out to, sea
The waves broke on the sandy, beach
The sailors rowed back to the, shore
Tropical fish swim around the coral, reef
The ocean rises and falls with the, tide
The surfer paddled out to catch a, wave
Seawater tastes of, salt
The fishermen put to sea in a small, boat
The castaway swam to a desert, island
The largest ocean is the, Pacific
The submarine dived to the ocean, floor
The lighthouse stands on a rocky, coast
The diver was circled by a great white, shark
The captain told the crew to drop, anchor
On the beach the children collected, shells
The largest animal in the sea is the blue, whale
The liner crossed the Atlantic, Ocean
The Gulf Stream is a warm ocean, current
The storm at sea sank the, ship
Melting ice raises the level of the, sea
Oil spills at sea harm marine, life
The trawler came back with nets full of, fish
Turtles leave the sea to lay eggs in the, sand
The undersea earthquake caused a, tsunami
The wind filled the yacht's, sails
Pirates roamed the seven, seas
The ferry steamed into the, port
Sunlight never reaches the ocean's, depths
The tide washed up piles of, seaweed
A person who studies the sea is a marine, biologist
The river widens as it meets the, sea
"""
# Nothing is known of a user's own features, so this says what is true of any.
FIRST = """\
# A first run of the model. `octopus-check discover` finds features to make real claims about.
claim: Steering turns the residual stream
sweeps:
  dose: {{{steered}, coefficients: [0.5], scale: residual, prompts: control, samples: 2}}
checks:
  - mean: {{name: turns it, metric: cosine, below: 0.999}}
"""


def _quoted(name: str, study: Path) -> str:
    """A folder is named from the study, since that is where its paths start."""
    if Path(name).is_dir():
        name = Path(name).as_posix() if Path(name).is_absolute() else Path(os.path.relpath(name, study)).as_posix()
    return json.dumps(name, ensure_ascii=False)


def _site(sae: str, study: Path) -> str:
    if Path(sae).is_dir():
        return f"sae: {_quoted(sae, study)}"
    release, _, sae_id = sae.partition(":")
    if not (release and sae_id):
        raise ClaimError(
            f"--sae {sae} is neither a folder nor RELEASE:ID (such as gpt2-small-res-jb:blocks.8.hook_resid_pre)"
        )
    return f"sae: {{release: {json.dumps(release)}, id: {json.dumps(sae_id)}}}"


def write_study(folder: Path, model: str | None, sae: str | None) -> list[Path]:
    bundled = not (model or sae)
    site = (
        "sae: sae" if bundled else _site(sae, folder) if sae else "layer: 1  # or name an `sae`, to steer its features"
    )
    texts = {
        "octopus.yaml": STUDY.format(model=_quoted(model, folder) if model else MODEL, site=site),
        "control.txt": PROMPTS,
    }
    if bundled:
        texts |= {"sea.yaml": SEA, "reads.yaml": READS, "cloze.csv": CLOZE}
    else:
        texts["first.yaml"] = FIRST.format(steered="features: [0]" if sae else "random: 4")
    paths = [folder / name for name in (*texts, *["sae"] * bundled)]
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise ClaimError(f"{taken[0]} exists already, so nothing was written; choose another folder")
    for name, text in texts.items():
        write_text(folder / name, text)
    if bundled:
        with explained(f"cannot write {folder / 'sae'}"):
            shutil.copytree(
                str(resources.files("octopus_check_data") / "smollm_sae"), folder / "sae", copy_function=shutil.copyfile
            )
    return paths
