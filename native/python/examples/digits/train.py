"""PyTorch processes and browser tabs train one classifier. From this folder:

    webccl run -n 2 --page page -- python train.py

Open the address that it prints in as many tabs as you like, and close them when you like.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak,
from the UCI Machine Learning Repository.
"""

import argparse
import time

import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits
from torch import Tensor

import webccl

# page/model.js has the same numbers.
PIXELS, HIDDEN, DIGITS = 64, 32, 10
LAYERS = [HIDDEN * PIXELS, HIDDEN, DIGITS * HIDDEN, DIGITS]
TRAINING = 1437
BATCH = 32
# A power of two, so that a step rounds the same way in torch and in JavaScript.
RATE = 0.125

STEPS_AFTER_JOINING = 200


def score(weights: Tensor, images: Tensor) -> Tensor:
    first, first_bias, second, second_bias = weights.split(LAYERS)
    hidden = F.linear(images, first.view(HIDDEN, PIXELS), first_bias).relu()
    return F.linear(hidden, second.view(DIGITS, HIDDEN), second_bias)


def gradient_and_loss(weights: Tensor, images: Tensor, labels: Tensor) -> Tensor:
    weights = weights.detach().requires_grad_()
    loss = F.cross_entropy(score(weights, images), labels.long())
    return torch.cat([*torch.autograd.grad(loss, weights), loss.detach().view(1)])


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a classifier of digits together with browser tabs.")
    parser.add_argument("--steps", type=int, default=1500, help="train for at least this many steps")
    parser.add_argument("--tabs", type=int, default=0, help="and until this many tabs have joined")
    parser.add_argument(
        "--pause", type=float, default=0.03, help="seconds between steps, to leave time to watch"
    )
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images, labels = (
        (torch.tensor(digits.data).float() / 16)[order],
        torch.tensor(digits.target).float()[order],
    )
    weights = torch.randn(sum(LAYERS)) / 8

    with webccl.Elastic.from_env(name="process") as elastic:
        torch.manual_seed(1 + elastic.group.rank)
        members, tabs, last_step = set(elastic.group.roster), 0, arguments.steps

        def say(line: str) -> None:
            if elastic.group.rank == 0:
                print(f"step {elastic.steps}: {line}", flush=True)

        while True:
            # Whoever joins gets the weights and the data here.
            for newcomer in set(elastic.sync([weights, images, labels])) - members:
                members.add(newcomer)
                tabs += newcomer.name == "tab"
                last_step = max(last_step, elastic.steps + STEPS_AFTER_JOINING)
                say(f"{newcomer.name} {newcomer.id} joined")

            batch = torch.randint(TRAINING, (BATCH,))
            goes_on = torch.tensor([elastic.steps < last_step or tabs < arguments.tabs]).float()
            update = torch.cat([gradient_and_loss(weights, images[batch], labels[batch]), goes_on])
            contributors = elastic.all_reduce(update, "avg").contributors
            weights -= RATE * update[:-2]

            for gone in members.difference(contributors):
                members.remove(gone)
                say(f"{gone.name} {gone.id} left")
            if elastic.steps % 100 == 0:
                say(f"loss {update[-2]:.3f} on {len(contributors)} ranks")
            if not update[-1]:
                break
            time.sleep(arguments.pause)

        lowest, highest = weights.view(torch.int32).clone(), weights.view(torch.int32).clone()
        elastic.all_reduce(lowest, "min")
        names = ", ".join(member.name for member in elastic.all_reduce(highest, "max").contributors)
        say(f"weights {'are identical' if lowest.equal(highest) else 'differ'} on {names}")
        is_right = score(weights, images[TRAINING:]).argmax(1) == labels[TRAINING:]
        say(f"held-out accuracy {is_right.float().mean():.1%}")


if __name__ == "__main__":
    main()
