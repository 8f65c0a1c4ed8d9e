"""Turning a study's file into the work that it asks for. Every mistake is found here, before any model runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spscore.calibration.calibrators import Trainer, check_second_models
from spscore.errors import InputError, listed, require_choice
from spscore.estimators.estimate import require_whole_rows
from spscore.estimators.methods import Methods, methods_given
from spscore.estimators.protocol import Estimator
from spscore.models.cache import ModelCache
from spscore.models.training import TrainingSet, check_base, plan_training, read_training_set
from spscore.options.groups import DEFAULT_BASE
from spscore.options.verbs import TrainingOptions
from spscore.scoring.options import RunOptions
from spscore.store.bundle import Bundle
from spscore.store.conditions import Variant
from spscore.store.training import Recipe, Training
from spscore.studies.rows import RowReader, StudyRows, reading_of
from spscore.studies.study_file import FileEntry, KeyLocator, ModelEntry, StudyEntries, read_study_file
from spscore.tasks.catalog import TASKS, full_name
from spscore.tasks.protocol import Exported
from spscore.tasks.units import checked_unit
from spscore.tasks.variants import resolve_variant, task_for

OWN_LINES = frozenset(["label_smoothing", "mcd_ensemble", "mcd_lite_ensemble", "auto_one_pass"])
"""The lines of a table that are not methods."""


@dataclass(frozen=True)
class Published:
    """A model that is used as it is."""

    source: str
    labels: tuple[str, ...]
    dropout: float | None

    def bundle(self, cache: ModelCache) -> Bundle:
        return cache.exported(self.source, self.labels, self.dropout)


@dataclass(frozen=True)
class Trained:
    training: Training
    data: TrainingSet
    dropout: float | None

    def bundle(self, cache: ModelCache) -> Bundle:
        return cache.trained(self.training, self.data, self.dropout)


@dataclass(frozen=True)
class Trial:
    """One seed of one model."""

    name: str
    model: Published | Trained
    smoothed: Trained | None
    heldout: StudyRows | None
    variant: Variant


@dataclass(frozen=True)
class Subject:
    """One model of a study, with a trial per seed."""

    name: str
    trials: Sequence[Trial]
    sets: Sequence[StudyRows]


@dataclass(frozen=True)
class Plan:
    subjects: Sequence[Subject]
    estimators: Sequence[Estimator]
    ensemble: bool
    loss: str
    trainer: Trainer
    running: RunOptions
    cache: ModelCache


def plan_study(path: Path, data: Path | None, work: Path, running: RunOptions, further: Methods) -> Plan:
    entries, place = read_study_file(path)
    for key in ("samples", "seed", "precision"):
        with place.at(key):
            running = replace(running, **{key: getattr(entries, key)})
    with place.at("methods"):
        named = methods_given(entries.methods, path.parent)
        for name in OWN_LINES.intersection({*named.custom, *further.custom}):
            raise InputError(f'a line of the table is called {name}.\nGive the class a name: name = "my_{name}"')
        named.for_a_run()
    estimators = Methods((*named.names, *further.names), {**named.custom, **further.custom}).for_a_run()
    if entries.ensemble and not any(estimator.averages_passes for estimator in estimators):
        raise place.error("ensemble", "ensemble lets the dropout passes predict, so it needs mcd or mcd_lite.")
    sampling = _dropout_methods(estimators, entries.samples)
    if sampling and all(entry.dropout_rows == 0 for entry in entries.sets):
        raise place.error("sets[0].dropout_rows", f"no set has dropout rows, which {sampling[0]} needs.")
    cache = ModelCache(work, running.device, running.threads).for_runs_in(running.precision)
    planner = _Planner(
        entries, place, path.parent / Path(entries.data).expanduser() if data is None else data, estimators, cache
    )
    planner.check_that_files_exist()
    subjects = [planner.subject(number, entry) for number, entry in enumerate(entries.models)]
    with place.at("calib_t_base"):
        base = planner.resolve_model(entries.calib_t_base or DEFAULT_BASE)
        check_second_models(estimators, base)
    return Plan(subjects, estimators, entries.ensemble, entries.loss, Trainer(base, cache), running, cache)


def _dropout_methods(estimators: Sequence[Estimator], samples: int) -> list[str]:
    """Return the names of the methods that need dropout passes."""
    return [estimator.name for estimator in estimators if estimator.passes(samples)]


@dataclass(frozen=True)
class _Planner:
    entries: StudyEntries
    place: KeyLocator
    data: Path
    estimators: Sequence[Estimator]
    cache: ModelCache

    def resolve_model(self, model: str) -> str:
        """Resolve a model's folder relative to the study's file. Anything that is not a folder is a hub id."""
        folder = self.place.path.parent / Path(model).expanduser()
        if not folder.is_dir() and model.startswith((".", "/", "~")):
            raise InputError(f"{folder}: no such folder.")
        return str(folder) if folder.is_dir() else model

    def check_that_files_exist(self) -> None:
        """Name all the missing files at once, since each may have to be downloaded."""
        named = {f"sets[{n}].file": entry for n, entry in enumerate(self.entries.sets)}
        others = {f"models[{n}].train": entry.train for n, entry in enumerate(self.entries.models)}
        files = {
            key: self._path(entry)
            for key, entry in {**others, "heldout": self.entries.heldout, **named}.items()
            if entry
        }
        if missing := {key: path for key, path in files.items() if not path.exists()}:
            raise self.place.error(
                next(iter(missing)),
                f"no such file: {listed(dict.fromkeys(missing.values()), 30)}.\n"
                f"Files are looked for in {self.data}. Name another folder with --data.",
            )

    def subject(self, number: int, entry: ModelEntry) -> Subject:
        with self.place.at(f"models[{number}]"):
            models = self._trained(entry) if entry.base else [self._published(entry)]
            exported = self._described(models[0])
            variant = resolve_variant(exported, _variant_asked(entry))
        task = task_for(exported, variant)
        with self.place.at("unit"):
            variant = replace(variant, unit=(unit := checked_unit(task, self.entries.unit)))
            for estimator in (estimator for estimator in self.estimators if estimator.needs_spread):
                require_whole_rows(estimator.name, unit)
            if unit and task.output.parts_vary and (len(models) > 1 or entry.label_smoothing):
                raise InputError(
                    f"each trained model finds its own {unit} rows, so those of {entry.title} cannot be averaged.\n"
                    "Give it one seed and no label_smoothing, or leave out unit."
                )
        reader = RowReader(entry.title, task, variant.labels or exported.labels, self.entries.seed)
        with self.place.at("loss"):
            require_choice(
                f"for {entry.title}, loss", self.entries.loss, ("error",) if unit else reader.task.output.losses
            )
        if self.entries.ensemble and not reader.task.output.has_classes:
            raise self.place.error(
                "ensemble", f"ensemble is for classifiers, and {entry.title} is a {task.name} model."
            )
        trials = [self._trial(number, entry, model, reader, variant) for model in models]
        named = [trial.heldout for trial in trials if trial.heldout and self.entries.heldout]
        seen = {key for rows in named for example in rows.examples for key in reader.related_hashes(example)}
        for model in models:
            if isinstance(model, Trained):
                seen |= {example.content_hash for example in (*model.data.train, *model.data.heldout)}
        sets = []
        for position, one in enumerate(self.entries.sets):
            with self.place.at(f"sets[{position}]"):
                sets.append(reader.read(self._path(one), one, one.title, one.setting.upper(), seen))
        return Subject(entry.title, trials, sets)

    def _published(self, entry: ModelEntry) -> Published:
        labels = () if _variant_asked(entry).labels else entry.labels
        return Published(self.resolve_model(entry.model or ""), labels, entry.dropout)

    def _trained(self, entry: ModelEntry) -> list[Published | Trained]:
        file, base = _as_entry(entry.train), self.resolve_model(entry.base or "")
        models: list[Published | Trained] = []
        for seed in entry.seeds:
            names = ("epochs", "learning_rate", "batch_size", "max_length", "heldout_share")
            recipe = Recipe.of(TrainingOptions(seed=seed, **{name: getattr(entry, name) for name in names}))
            data = read_training_set(
                self._path(file),
                reading_of(file),
                entry.heldout_share,
                seed,
                (file.rows, self.entries.seed),
                entry.task,
            )
            training = plan_training(base, data, recipe)
            abilities = check_base(base, data.task, data.classes, recipe)
            if self.entries.precision in ("int8", "fp16") and self.entries.precision not in abilities:
                raise InputError(
                    f"{base}: is not BERT-shaped, so it will have no {self.entries.precision} graph.\n"
                    'Set precision = "fp32" at the top.'
                )
            spreading = [estimator.name for estimator in self.estimators if estimator.needs_spread]
            if spreading and "backward" not in abilities:
                raise InputError(
                    f"{base}: will have no backward pass, which {spreading[0]} needs. Only BERT's family, DeBERTa-v3 "
                    "and ModernBERT get one.\nLeave that method out."
                )
            sampling = _dropout_methods(self.estimators, self.entries.samples)
            if sampling and not ("dropout" in abilities if entry.dropout is None else entry.dropout):
                raise InputError(f"{base}: has no dropout, which {sampling[0]} needs.\nGive it some: dropout = 0.1")
            models.append(Trained(training, data, entry.dropout))
        return models

    def _described(self, model: Published | Trained) -> Exported:
        if isinstance(model, Trained):
            return Exported(model.training.base, model.data.task, model.data.classes)
        return self.cache.described(model.source, model.labels, model.dropout)

    def _trial(
        self, number: int, entry: ModelEntry, model: Published | Trained, reader: RowReader, variant: Variant
    ) -> Trial:
        name, smoothed = entry.title, None
        if isinstance(model, Trained):
            name += f"-seed{model.training.recipe.seed}" if len(entry.seeds) > 1 else ""
            if entry.label_smoothing:
                with self.place.at(f"models[{number}].label_smoothing"):
                    smoothing = TrainingOptions(label_smoothing=entry.label_smoothing).label_smoothing
                    recipe = replace(model.training.recipe, label_smoothing=smoothing)
                    smoothed = Trained(
                        plan_training(model.training.base, model.data, recipe), model.data, entry.dropout
                    )
        with self.place.at("heldout" if self.entries.heldout else f"models[{number}]"):
            return Trial(name, model, smoothed, self._heldout(model, reader), variant)

    def _heldout(self, model: Published | Trained, reader: RowReader) -> StudyRows | None:
        fitted = [estimator.name for estimator in self.estimators if estimator.needs_heldout]
        data = model.data if isinstance(model, Trained) else None
        if self.entries.heldout:
            entry = _as_entry(self.entries.heldout)
            trained_on = {example.content_hash for example in (data.train if data else ())}
            rows = reader.read(self._path(entry), entry, "heldout", "", trained_on)
            if rows.dataset.labels.merged_classes:
                raise InputError(f"{rows.dataset.name}: its labels are two-way, and the model's are three-way.")
            return rows
        if not fitted:
            return None
        if data and data.heldout:
            entry = FileEntry(file="", out_of_scope=data.out_of_scope)
            return reader.read(data.heldout_rows(), entry, "heldout", "", set())
        raise InputError(
            f"{listed(fitted)} must be fitted on held-out rows, and {reader.model} has none.\n"
            'Name an IID file at the top: heldout = "dev.jsonl"'
        )

    def _path(self, entry: str | FileEntry) -> Path:
        return self.data / Path(_as_entry(entry).file).expanduser()


def _variant_asked(entry: ModelEntry) -> Variant:
    """`labels` are a run's if its task takes a prompt. Otherwise they name the outputs, as in an export."""
    task = entry.task and full_name(entry.task)
    is_prompted = entry.prompt is not None or any(one.name == task and one.runner.takes_prompt for one in TASKS)
    return Variant(task=entry.task, labels=entry.labels if is_prompted else (), prompt=entry.prompt)


def _as_entry(entry: str | FileEntry | None) -> FileEntry:
    return entry if isinstance(entry, FileEntry) else FileEntry(file=entry or "")
