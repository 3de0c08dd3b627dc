"""Writes a bag with ROS's own library, in the system's Python. Standard input has what `bags.write` takes."""

import pickle
import sys

import genpy.dynamic
import rosbag


def fill(message, values, classes):
    kinds = dict(zip(message.__slots__, message._slot_types, strict=True))
    for name, value in values.items():
        if name == "stamp":
            value = genpy.Time(value["sec"], value["nanosec"])
        elif isinstance(value, dict):
            value = fill(getattr(message, name), value, classes)
        elif isinstance(value, list):
            value = [fill(classes[kinds[name][:-2]](), item, classes) for item in value]
        setattr(message, name, value)
    return message


path, compression, definitions, messages = pickle.load(sys.stdin.buffer)
classes = {kind: genpy.dynamic.generate_dynamic(kind, text) for kind, text in definitions.items()}
with rosbag.Bag(path, "w", compression, chunk_threshold=4000) as bag:
    for topic, kind, time, values in messages:
        bag.write(topic, fill(classes[kind][kind](), values, classes[kind]), genpy.Time(0, time))
