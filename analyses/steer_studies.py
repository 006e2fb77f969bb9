"""Sentiment in GPT-2, unrelated contrasts on the same prompts, and replying in French in a chat model.

The prompts and pairs, here and in data/steer, are model-written.
"""

import shutil

import pandas as pd
from inputs import REPORTS, ROOT, RUNS

import causalprobe as cp
from causalprobe.files.results import write_csv

DATA = ROOT / "data" / "steer"
SENTIMENT = RUNS / "steer" / "sentiment-gpt2"
ITEMS = 60
FRAMES = """She pointed at the|He drew a picture of the|They walked past the|Somebody mentioned the
|I looked for the|We talked about the|The photograph shows the|Nobody noticed the|The child asked about the
|The story begins with the|You can see the|It stood next to the""".replace("\n", "").split("|")
UNRELATED = [("cat", "dog"), ("river", "mountain"), ("chairs", "chair"), ("woman", "man")]


def publish(result, name):
    print(result)
    (folder := REPORTS / "steer" / name).mkdir(parents=True, exist_ok=True)
    for file in ("steering.csv", "steering.json", "doses.png", "report.html"):
        shutil.copy(result.report.with_name(file), folder)


def unrelated(model, positive, negative):
    """A real difference that is not one of sentiment."""
    pairs = [(f"{frame} {positive}", f"{frame} {negative}") for frame in FRAMES]
    result = cp.steer(
        DATA / "reviews.csv",
        RUNS / "steer" / f"{positive}-{negative}",
        contrast=pd.DataFrame(pairs, columns=["positive", "negative"]),
        model=model,
        items=ITEMS,
        sites="L7.resid",
        doses=1,
        random=39,
    )
    return result.steering.assign(dataset=f"{positive} less {negative}")


if __name__ == "__main__":
    gpt2 = cp.load_model("gpt2")
    sentiment = cp.steer(
        DATA / "reviews.csv",
        SENTIMENT,
        contrast=DATA / "sentiment.csv",
        model=gpt2,
        items=ITEMS,
        sites="L7.resid,L9.resid",
    )
    publish(sentiment, "sentiment-gpt2")
    controls = pd.concat(unrelated(gpt2, *words) for words in UNRELATED)
    write_csv(REPORTS / "steer" / "unrelated.csv", controls.rename(columns={"dataset": "contrast"}))
    french = cp.steer(
        DATA / "questions.csv",
        RUNS / "steer" / "french-smollm2",
        contrast=DATA / "french.csv",
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        chat=True,
        sites="L21.resid",
    )
    publish(french, "french-smollm2")
