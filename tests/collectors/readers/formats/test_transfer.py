from pastes import GPU, banner, read


def test_transfer_tables():
    [run] = read(banner() + "\nMatrix\n=====\nSize (B)   Set BW (GB/s)  Get BW (GB/s)\n------\n2048   0.50   0.25\n")
    assert [(m.subject.test, m.subject.size_bytes, m.value) for m in run.measurements] == [
        ("tensor_set", 2048, 0.5),
        ("tensor_get", 2048, 0.25),
    ]
    [run] = read(
        f"Vulkan Device: {GPU}\n\nSize   --- Vulkan (Cached) ---   --- Vulkan (Coherent) ---\n"
        "       Write BW   Read BW   Write BW   Read BW\n-------\n4 MB   30.00   31.00   20.00   0.20\n"
    )
    assert [(m.subject.test, m.subject.settings["memory"], m.value) for m in run.measurements] == [
        ("host_write", "HV+HC+CA", 30),
        ("host_read", "HV+HC+CA", 31),
        ("host_write", "HV+HC", 20),
        ("host_read", "HV+HC", 0.2),
    ]
    assert {(m.subject.size_bytes, m.subject.unit, m.subject.device.name) for m in run.measurements} == {
        (4 * 2**20, "GB/s", GPU)
    }
