import json

import numpy as np
import pytest
from msgspec import structs

from offnominal_agent.core.frame import Frame, mode_of
from offnominal_agent.core.limits import Reason, Verdict
from offnominal_agent.core.scoring import LoadedModel
from offnominal_agent.errors import UserError
from offnominal_agent.files.image_folders import ImageFolder
from offnominal_agent.store.bundles import Bundles
from tests.support.cameras import camera, encoded, install, scene, untrained_backbone
from tests.support.models import fit_frames, pipeline_for, score_frames
from tests.support.recording import Recording
from tests.support.services import eventually

LINE = camera(mode="variant")


@pytest.fixture(autouse=True)
def plug_in(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)


def parts(product, count, start=0, spot=None):
    """Product A is a plate. Any other is that plate on end, and so of another size."""
    pixels = (scene(seed, spot) for seed in range(start, start + count))
    turned = (each if product == "A" else each.T.copy() for each in pixels)
    return [Frame(encoded(each), time, mode=product) for time, each in enumerate(turned, start)]


def write(folder, frames):
    folder.mkdir(parents=True)
    for frame in frames:
        (folder / f"{frame.time}.png").write_bytes(frame.body)


def test_each_product_has_its_own_view_and_limits_and_the_wrong_one_is_flagged():
    model = fit_frames(LINE, parts("A", 100) + parts("7", 40))
    assert [each.view.shape for each in model.mode_models] == [(48, 64), (64, 48)]
    faulty = parts("A", 3, 200, (9, 9)) + parts("7", 3, 200, (9, 9))
    wrong = structs.replace(parts("7", 1, 300)[0], mode="a")
    assert set(score_frames(LINE, model, [*faulty, wrong]).verdicts) == {Verdict.ANOMALY}
    passed = score_frames(LINE, model, parts("A", 20, 400) + parts("07", 20, 400)).verdicts == Verdict.NORMAL
    assert passed.mean() > 0.8


def test_a_thin_product_and_nameless_frames_are_named_and_stay_unknown():
    model = fit_frames(LINE, parts("A", 30) + parts("B", 5) + parts(None, 2))
    report = " ".join(model.report.lines)
    assert 'Product "B": too little history. At least 20' in report
    assert "Left out 2 that name no product" in report
    scored = score_frames(LINE, model, parts("B", 1) + parts(None, 1) + parts("C", 1))
    assert scored.reasons.tolist() == [Reason.UNKNOWN_MODE, Reason.BAD_INPUT, Reason.UNKNOWN_MODE]


def test_only_case_zeros_and_the_spelling_of_an_accent_do_not_part_two_products():
    apart = ["1.1", "1.10", "12E1", "120", "0", "NA", "none", "123456789012345678", "123456789012345679"]
    assert len({mode_of(name) for name in apart} - {None}) == len(apart)
    assert mode_of("Gro\u0308sse") == mode_of(" GRÖSSE ") != mode_of("007") == mode_of("7")


def test_a_history_with_no_products_or_too_many_is_refused():
    with pytest.raises(UserError, match=r"no frame has a product.*subfolder"):
        fit_frames(LINE, parts(None, 30))
    with pytest.raises(UserError, match="has 40 values, and the limit is 32"):
        fit_frames(LINE, [parts(f"serial {number}", 1)[0] for number in range(40)])


def test_a_released_model_whose_mode_was_ignored_goes_on_scoring_every_product():
    model = fit_frames(camera(), parts("A", 30))
    assert score_frames(LINE, model, parts("A", 1, 50, (9, 9))).verdicts == Verdict.ANOMALY


@pytest.mark.parametrize(
    ("given", "file", "product"),
    [
        ("", "A/1.png", "A"),
        ("", "A/good/shift 2/1.png", "A"),
        ("", "train/good/A/1.png", "A"),
        ("", "1.png", None),
        ("*/*.png", "A/1.png", "A"),
        ("", "cracked/known/1.png", "known"),
        ("known", "known/cracked/1.png", "known"),
        ("known/cracked/1.png", "known/cracked/1.png", "known"),
    ],
)
def test_an_images_product_is_its_folder(tmp_path, given, file, product):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_bytes(b"")
    model = fit_frames(LINE, parts("Known", 20))
    assert [frame.mode for frame in ImageFolder(tmp_path / given, model.modes)] == [product]
    assert [frame.mode for frame in ImageFolder(tmp_path / given)] == [None]


def test_a_new_product_opens_one_episode_and_is_learned_once_that_is_labelled_normal(tmp_path):
    with Recording(tmp_path / "data", LINE) as line:
        line.record_frames(parts("A", 60))
        line.fit()
        [episode] = line.record_frames(parts("B", 40, 100))
        assert (episode.kind, episode.summary) == (
            "mode",
            'unknown mode "B": the model has no baseline for it',
        )
        assert line.retrain()[0].outcome == "kept"
        line.label([episode], "normal")
        assert line.retrain()[0].outcome == "promoted"
        assert score_frames(LINE, line.model, parts("B", 1, 200, (9, 9))).verdicts == Verdict.ANOMALY


def test_a_label_teaches_its_own_product_alone_however_they_mix(tmp_path):
    with Recording(tmp_path / "data", LINE) as line:
        line.record_frames(parts("A", 60))
        line.fit()
        line.label(line.record_frames(parts("A", 30, 70, (9, 9))), "fault")
        mixed = [parts("BEF"[time % 3], 1, time)[0] for time in range(102, 177)]
        mixed = [frame for frame in mixed if frame.mode != "F" or frame.time < 120]
        nameless, b, e, f = line.record_frames(parts(None, 1, 101) + mixed)
        assert [each.mode for each in (nameless, b, e, f)] == [None, "B", "E", "F"]
        line.label([f], "normal")
        assert f"Too little was recorded in episode {f.id}" in line.retrain()[0].reason
        line.label([b], "normal")
        assert line.retrain()[0].outcome == "promoted"
        assert line.model.modes == [mode_of("A"), mode_of("B")]


def test_an_unknown_products_episode_ends_with_a_model_that_knows_it_and_serial_numbers_open_few():
    pipeline = pipeline_for(LINE, fit_frames(LINE, parts("A", 20)))
    pipeline.feed(parts("B", 1) + [parts(f"serial {number}", 1, number)[0] for number in range(1, 100)])
    assert len(pipeline.open_episodes) == 8
    [closed] = pipeline.use(LoadedModel(LINE, fit_frames(LINE, parts("B", 20))))
    assert (closed.mode, closed.open, len(pipeline.open_episodes)) == ("B", False, 7)


def test_products_share_one_copy_of_the_backbone(tmp_path):
    options = {"backbone": str(untrained_backbone(tmp_path)), "size": 32, "patches": 50}
    monitor, sizes = camera(mode="variant", detector="patches", options=options), []
    for products in ("A", "ABC"):
        model = fit_frames(monitor, [frame for each in products for frame in parts(each, 20)])
        bundles = Bundles(tmp_path, products)
        version = bundles.save(model).version
        sizes.append((bundles.folder / version / "arrays.safetensors").stat().st_size)
        again, shown = bundles.load(version), parts(products[-1], 2, 50)
        assert np.array_equal(*(score_frames(monitor, each, shown).scores for each in (model, again)))
    assert sizes[1] < 1.2 * sizes[0]


def test_products_go_from_subfolders_through_replay_to_their_verdicts(site, broker):
    for product in "AB":
        write(site.folder / "good" / product, parts(product, 25))
        write(site.folder / "line/stained" / product, parts(product, 1, 100, (9, 9)))
    write(site.folder / "line/uncommon", parts("C", 1, 101))
    site.configure('[monitors.cam]\ntopic = "cam"\ndetector = "template"\nhistory = "good"\nmode = "variant"')
    assert 'Product "B": learned from 25 frames' in site.run("offnominal-train", "fit").stdout
    site.start()
    live = []
    with broker.client() as listener:
        listener.on_message = lambda client, userdata, message: live.append(json.loads(message.payload))
        listener.subscribe("offnominal/cam/verdict", qos=1)
        site.run("offnominal", "replay", "cam", "line", "--speed", "100")
        eventually(lambda: len(live) == 3)
    told = [(each["mode"], each["verdict"], each["reason"]) for each in live]
    assert told == [("A", "anomaly", None), ("B", "anomaly", None), ("uncommon", "unknown", "unknown_mode")]
