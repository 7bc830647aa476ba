"""Records and their identity. There is no SQL and no I/O here.

runs.py and hardware.py are what collectors and readers report. From those, series.py decides what is one series, with
devices.py and models.py, and mainline.py what is one build. value.py gives a build's value, and measure.py its kind and
direction. points.py and samples.py are what analysis reads; changes.py and bisections.py are what it finds.
"""
