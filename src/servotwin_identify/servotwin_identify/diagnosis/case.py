"""The part of a log that a diagnosis works on, ready for the surrogate and for the plant."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from mujoco_sim_node.live_plant import DivergedError
from mujoco_sim_node.params import Params
from mujoco_sim_node.plant import Plant
from servotwin_core.log import Log, Series
from servotwin_core.robot import Robot
from servotwin_core.samples.series import first_known, held
from servotwin_core.units import Bools, Floats
from servotwin_identify.engine import blocks, table
from servotwin_identify.engine.driving import SETTLE_S, commanded_readings, without_grasps
from servotwin_identify.engine.faults import plausible
from servotwin_identify.engine.loads import Loads, measure_loads
from servotwin_identify.engine.parameters import NEUTRAL, TABLE, servo_of
from servotwin_identify.engine.problem import Subject, Values
from servotwin_identify.engine.rollout import LOOK_BACK_S
from servotwin_identify.engine.stage import Sources, Stage, as_wired, stage
from servotwin_identify.engine.surrogate import Indices
from servotwin_identify.engine.tracks import join_tracks

_PIECE_S = 4.0
_PIECES = 8
"""Of a longer log, this many pieces are used."""
_HELD_OUT = blocks.held_out_blocks(0.2, seed=0)


@dataclass(frozen=True)
class Case:
    """Arrays have a column for each of the robot's joints."""

    whole: Stage
    params: Params
    scored: Bools
    """For each reading of the whole log, whether it counts."""
    grasps: Bools
    """For each of them, whether a gripper holds something. These go by the joints as they were logged."""
    spans: Sequence[slice]
    """The readings of each piece."""
    plant: Plant
    """For replays with other parameters. That of `whole` keeps the simulated ones."""
    masses: Mapping[str, float] = field(default_factory=dict)
    """Factors on the masses of these joints' links."""
    table: Values | None = None
    defects: Floats | None = None
    """What the plant reads above the surrogate, which the surrogate's fits take off the readings."""
    whiteness: Mapping[str, float] = field(default_factory=dict)
    """By joint, as `Subject.whiteness`."""
    unevenness: float = 1.0
    """As `Subject.unevenness`."""
    error_floor: Mapping[str, float] = field(default_factory=dict)
    """By joint, as `Subject.error_floor`."""
    walks: bool = False
    """Whether it is a robot that stands on its feet, and so has no table."""

    @classmethod
    def of(cls, log: Log, robot: Robot, params: Params) -> Self:
        """`robot` has the registers that the servos really had, so those that the log holds are not used."""
        staged, grasps = without_grasps(stage(replace(log, run_info={}), robot, params))
        scored = commanded_readings(log, staged) & ~grasps
        spans = blocks.liveliest(staged.targets, staged.positions.time, _PIECES, _PIECE_S)
        plant = staged.plant.sibling(params, seed=0)
        walks = bool(robot.feet or (robot.imu and robot.imu.site))
        return cls(
            staged, params, scored, grasps, spans, plant, table=table.given(robot, params), walks=walks
        )

    def between(self, start: float, end: float) -> Self:
        """The same log from one time to another."""
        time = self.whole.positions.time
        first, stop = np.searchsorted(time, (start, end)).tolist()
        spans = (
            blocks.liveliest(self.whole.targets, time[first:stop], _PIECES, _PIECE_S) if stop > first else []
        )
        return replace(self, spans=[slice(each.start + first, each.stop + first) for each in spans])

    def link_mass(self, joint: str) -> float:
        """The kg that the MJCF gives the joint's link, with all that is fixed to it."""
        model = self.whole.plant.model
        return float(model.body_mass[model.body_weldid == model.joint(joint).bodyid[0]].sum())

    @property
    def robot(self) -> Robot:
        """The robot that is simulated."""
        return self.whole.plant.robot

    @cached_property
    def pieces(self) -> list[Stage]:
        """Each span as a log of its own."""
        whole, pieces = self.whole, []
        targets = held(whole.targets)
        for span in self.spans:
            positions = Series(whole.positions.time[span], whole.positions.values[span])
            first, stop = np.searchsorted(targets.time, positions.time[[0, -1]] - (LOOK_BACK_S, 0), "right")
            rows = slice(max(first - 1, 0), stop)
            sent = Series(targets.time[rows], targets.values[rows])
            start = first_known(positions, whole.start)
            pieces.append(replace(whole, targets=sent, positions=positions, start=start))
        return pieces

    @cached_property
    def time(self) -> Floats:
        """Of the pieces' readings, end to end."""
        return np.concatenate([each.positions.time for each in self.pieces])

    @cached_property
    def measured(self) -> Floats:
        """Those readings, with NaN where one does not count."""
        settled = [each.positions.time >= each.positions.time[0] + SETTLE_S for each in self.pieces]
        counts = np.concatenate([self.scored[span] for span in self.spans]) & np.concatenate(settled)[:, None]
        return np.where(counts, np.concatenate([each.positions.values for each in self.pieces]), np.nan)

    @cached_property
    def _blocks(self) -> list[Indices]:
        return blocks.number_blocks([len(each.positions) for each in self.pieces])

    @cached_property
    def loads(self) -> list[Loads]:
        """For each piece."""
        loads = [measure_loads(each, self.masses) for each in self.pieces]
        return (self.table and table.with_heights(self.robot, self.params, loads)) or loads

    @cached_property
    def subjects(self) -> dict[str, Subject]:
        """The joints that move."""
        subjects = {}
        for name, track in join_tracks(self.pieces, self.loads).items():
            measured = np.where(np.isnan(track.measured), np.nan, self.measured[:, self.robot.index(name)])
            track = replace(track, measured=measured).coarser(blocks.SEARCH_STEP_S, dict(self.params[name]))
            data = blocks.cut(track, self._blocks, _HELD_OUT)
            if data.moves:
                servo, whiteness = self.params[name], self.whiteness.get(name, 1.0)
                subject = Subject(
                    data, servo, plausible(servo), whiteness, self.unevenness, self.error_floor.get(name, 0.0)
                )
                if self.defects is not None:
                    subject = subject.with_track(measured=measured - self.defects[:, self.robot.index(name)])
                subjects[name] = subject.with_start(self.table or {})
        return subjects

    def rewired(self, sources: Sources) -> Self:
        """With these joints where they truly were."""
        whole, (order, sign, shift) = self.whole, as_wired(self.robot, sources)
        switches = whole.torque_enabled
        whole = replace(
            whole,
            targets=Series(whole.targets.time, sign * whole.targets.values[:, order] + shift),
            positions=Series(whole.positions.time, sign * whole.positions.values[:, order] + shift),
            torque_enabled=switches and Series(switches.time, switches.values[:, order]),
            start=sign * whole.start[order] + shift,
            registers=[whole.registers[each] for each in order],
        )
        defects = None if self.defects is None else sign * self.defects[:, order]
        names = self.robot.names
        whiteness, error_floor = (
            {name: own[names[each]] for name, each in zip(names, order, strict=True) if names[each] in own}
            for own in (self.whiteness, self.error_floor)
        )
        return replace(
            self,
            whole=whole,
            scored=self.scored[:, order],
            defects=defects,
            whiteness=whiteness,
            error_floor=error_floor,
        )

    def reweighed(
        self,
        defects: Floats,
        whiteness: Mapping[str, float],
        unevenness: float,
        error_floor: Mapping[str, float],
    ) -> Self:
        """With these fields changed, and the loads kept."""
        changed = replace(
            self, defects=defects, whiteness=whiteness, unevenness=unevenness, error_floor=error_floor
        )
        vars(changed)["loads"] = self.loads  # Where `cached_property` keeps them.
        return changed

    def servos(self, values: Mapping[str, Values]) -> Params:
        """Every joint's parameters for the plant, with `values` for those that have some."""
        given = {name: servo_of(values.get(name) or dict(servo)) for name, servo in self.params.items()}
        surface = self.table or {name: getattr(self.params[self.robot.names[0]], name) for name in TABLE}
        given = {name: servo.model_copy(update=surface) for name, servo in given.items()}
        return table.on_links_only(given, self.params, table.links(self.robot, self.params))

    def replay(self, values: Mapping[str, Values]) -> Floats:
        """The plant's readings, neither noisy nor rounded. Infinite if it diverges."""
        exact = {"encoder_step": 0.0, "encoder_noise": 0.0}
        servos = {name: each.model_copy(update=exact) for name, each in self.servos(values).items()}
        plant = self.plant
        plant.set_params(servos, masses=self.masses)
        for index, registers in enumerate(self.whole.registers):
            plant.set_firmware(index, **registers)
        scale, offset = (
            np.array([values.get(name, NEUTRAL)[key] for name in self.robot.names])
            for key in ("target_scale", "target_offset")
        )
        readings = []
        for piece in self.pieces:
            sent = Series(piece.targets.time, piece.targets.values * scale + offset)
            try:
                readings.append(replace(piece, plant=plant, targets=sent).run()[0])
            except DivergedError:
                return np.full(self.measured.shape, math.inf)
        return np.concatenate(readings)

    def errors(self, readings: Floats, unseen: bool = False) -> Floats:
        """Each joint's mean absolute error in radians. With `unseen`, on the blocks that no fit sees."""
        counts = np.isfinite(self.measured)
        if unseen:
            counts &= _HELD_OUT[np.concatenate(self._blocks)][:, None]
        return np.asarray(
            np.abs(np.where(counts, readings - self.measured, 0)).sum(0) / np.maximum(counts.sum(0), 1)
        )
