from pastes import as_sql, banner, figures, read


def test_backend_ops_follow_the_device_that_ran_them():
    result = (
        "  MUL_MAT(type_a=q4_0,bs=[1,1]):    852 runs -  {} us/run - 117.44 MFLOP/run - \x1b[1;34m2.60 TFLOPS\x1b[0m\n"
    )
    text = banner("First 1", "Second 2") + (
        f"Backend 2/3: Vulkan1\n  Device description: Second 2\n\n{result.format(45.22)}"
        f"  ADD(type=bf16): not supported\n  Backend Vulkan1: OK\nBackend 3/3: CPU\n{result.format(900.5)}"
    )
    gpu, cpu = (run.measurements[0] for run in read(text))
    assert (gpu.subject.test, gpu.value, gpu.subject.unit) == ("MUL_MAT(type_a=q4_0,bs=[1,1])", 45.22, "us")
    assert (gpu.subject.better, gpu.subject.device.name, gpu.subject.device.driver) == ("lower", "Second 2", "radv")
    assert (cpu.value, cpu.subject.device) == (900.5, None)
    row = {"build_commit": "abc1234", "backend_name": "Vulkan0", "op_name": "ADD", "op_params": "ne=[1,2]"}
    rows = [row | {"test_mode": "perf", "supported": int(time > 0), "time_us": time} for time in (3.5, 0)]
    assert figures(read(as_sql(rows, "test_backend_ops"))) == [("ADD(ne=[1,2])", 3.5, None)]
