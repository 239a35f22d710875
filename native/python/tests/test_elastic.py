"""Whose state an elastic group starts from."""

import numpy as np
import torch

import webccl
from harness import fails, forked, hub


def test_a_named_source_gives_a_model_with_batch_norm_and_its_step():
    def make(seed):
        torch.manual_seed(seed)
        layers = [torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 4)]
        layers[2].weight = layers[0].weight
        model = torch.nn.Sequential(*layers)
        for _ in range(seed):
            model(torch.randn(8, 4))
        return list(model.state_dict().values())

    def founder(url, index):
        torch.set_num_threads(1)
        state = make(index)
        with webccl.Elastic.join(url, source=index == 2, steps=250 * index) as elastic:
            assert elastic.steps == 500
            elastic.sync(state)
            assert {tensor.dtype for tensor in state} == {torch.float32, torch.int64}
            assert all(map(torch.equal, state, make(2)))
            elastic.all_reduce(np.ones(1))
            assert elastic.steps == 501

    with hub(3) as url:
        forked(3, lambda index: founder(url, index))


def test_founders_that_differ_with_no_source_keep_their_states():
    def founder(url, index):
        state = np.full(3, float(index))
        with webccl.Elastic.join(url) as elastic:
            with fails("Setup", "set `source` on exactly one founder"):
                elastic.sync(state)
            assert state.tolist() == [index] * 3
            elastic.sync(np.zeros(3))

    with hub(2) as url:
        forked(2, lambda index: founder(url, index))


def test_a_state_of_another_kind_of_byte_is_not_replaced():
    def founder(url, index):
        state = torch.full([4], index + 1.0).to([torch.float8_e4m3fn, torch.float8_e5m2][index])
        with webccl.Elastic.join(url, source=index == 0) as elastic:
            if index == 0:
                elastic.sync(state)
                return
            with fails("Dropped", "float8_e5m2.*float8_e4m3fn"):
                elastic.sync(state)
            assert state.float().tolist() == [2] * 4

    with hub(2) as url:
        forked(2, lambda index: founder(url, index))


def test_a_failed_call_keeps_its_input_when_the_output_is_another_view_of_it():
    def founder(url, index):
        values = np.ones(1000, "f4")
        with webccl.Elastic.join(url, min_size=2) as elastic:
            elastic.sync(np.zeros(1))
            if index == 1:
                # An ordinary call gives the other its result, and then this member leaves without a vote.
                elastic.group.all_reduce(values)
                return
            with fails("TooFew", "needs 2 ranks"):
                elastic.all_reduce(values, out=values[:])
            assert (values == 1).all()

    with hub(2) as url:
        forked(2, lambda index: founder(url, index))
