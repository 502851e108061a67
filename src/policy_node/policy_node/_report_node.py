"""The part of the policy's node that tells what the policy saw, did and is."""

import json
import math
import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import TwistStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import String

from policy_node._pilot import Pilot
from policy_node.onnx_policy import OnnxPolicy
from policy_node.policy_set import PolicySet
from servotwin_core import topics
from servotwin_core.backend import Level
from servotwin_core.ros import qos
from servotwin_core.ros.host import Host
from servotwin_core.ros.messages import JointPublisher, diagnostics, set_stamp

_DIAGNOSTICS_S = 0.2


class Reports:
    """Publishes them. `now` is a stamp in seconds."""

    def __init__(self, host: Host, pilot: Pilot, hardware_id: str) -> None:
        self._host, self._pilot, self._hardware_id = host, pilot, hardware_id
        self._diagnostics = host.publisher(DiagnosticArray, topics.DIAGNOSTICS)
        self._reported, self._message = -math.inf, ""
        self._described: tuple[Any, ...] = ()
        self._labelled: OnnxPolicy | None = None
        if pilot.policies:
            self._info = host.publisher(String, topics.POLICY_INFO, qos.LATCHED)
            self._observations = host.publisher(JointState, topics.OBSERVATION)
            self._actions = host.publisher(JointState, topics.ACTION)
            self._twists, self._twist = host.publisher(TwistStamped, topics.CMD_VEL_USED), TwistStamped()

    def step(self, now: float, policies: PolicySet) -> None:
        """What the network that has just run was given, and gave."""
        policy = policies.active
        if policy is not self._labelled:
            self._labelled = policy
            self._observation = JointPublisher(self._observations, policy.observation_labels, policies.name)
            self._action = JointPublisher(self._actions, policy.action_joints, policies.name)
        self._observation.publish(now, np.asarray(policy.observation, np.float64))
        self._action.publish(now, np.asarray(policy.action, np.float64))
        set_stamp(self._twist.header.stamp, now)
        twist = self._twist.twist
        twist.linear.x, twist.linear.y, twist.angular.z = policies.twist.tolist()
        self._twists.publish(self._twist)

    def when_due(self, now: float) -> None:
        """`policy_info` if it has changed, and `diagnostics` five times a second."""
        if policies := self._pilot.policies:
            state = policies.active, policies.policies, policies.selected
            if state != self._described:
                self._described = state
                self._info.publish(String(data=json.dumps(self._pilot.info())))
        if time.monotonic() - self._reported >= _DIAGNOSTICS_S:
            self._status(now)

    def _status(self, now: float) -> None:
        row = self._pilot.status()
        self._diagnostics.publish(diagnostics(now, self._hardware_id, [row]))
        if row.level != Level.OK and row.message != self._message:
            self._host.node.get_logger().warning(row.message)
        self._reported, self._message = time.monotonic(), row.message
