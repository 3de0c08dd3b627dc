"""Looks transforms up with ROS's own tf2. Debian's Python runs this, with a pickled job on stdin."""

import json
import pickle
import sys

import rospy
import tf2_py
from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3

links, target, source, times = pickle.load(sys.stdin.buffer)
buffer = tf2_py.BufferCore(rospy.Duration(1000))
for topic, _, _, values in links:
    (one,) = values["transforms"]
    shift, turn = one["transform"]["translation"], one["transform"]["rotation"]
    message = TransformStamped(None, one["child_frame_id"], Transform(Vector3(**shift), Quaternion(**turn)))
    message.header.frame_id = one["header"]["frame_id"]
    message.header.stamp = rospy.Time(*one["header"]["stamp"].values())
    (buffer.set_transform_static if topic == "/tf_static" else buffer.set_transform)(message, "test")


def lookup(time):
    try:
        found = buffer.lookup_transform_core(target, source, rospy.Time(*divmod(time, 10**9))).transform
    except tf2_py.TransformException:
        return None
    shift, turn = found.translation, found.rotation
    return shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w


print(json.dumps(list(map(lookup, times))))
