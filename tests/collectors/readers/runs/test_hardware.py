from pastes import CLEAN, GPU, as_jsonl, banner, piped, read, records, table


def devices(text, **options):
    return [m.subject.device and m.subject.device.name for run in read(text, **options) for m in run.measurements[:1]]


def test_a_device_is_never_guessed():
    two = banner("First 1", "Second 2")
    assert devices(table()) == devices(table(dev="Vulkan0")) == [None]
    assert devices(two + table()) == devices(as_jsonl(records(gpu_info="First 1, Second 2"))) == ["First 1, Second 2"]
    assert devices(two + table(dev="Vulkan1")) == devices(two + table(), device="second") == ["Second 2"]
    assert devices(as_jsonl(records(gpu_info="llvmpipe (LLVM 15, 256 bits), Second 2", devices="Vulkan1"))) == [
        "Second 2"
    ]
    assert devices(two + "load_tensors: Vulkan1 model buffer size = 10.00 MiB\n" + table()) == ["Second 2"]
    assert devices(banner() + table().replace("Vulkan", "CPU")) == [None]
    assert devices(banner() + table() + banner("Other 2") + table()) == [GPU, "Other 2"]


def test_machines():
    def machine(text, **options):
        return read(text, **options)[0].machine

    assert machine(CLEAN) == machine(banner("AMD Test Card 100", driver="AMD open-source driver") + table())
    assert machine(CLEAN) == machine(banner(GPU, "llvmpipe (LLVM 15.0.6, 256 bits)") + table())
    assert machine(banner("AMD Radeon Graphics (RADV RENOIR)") + table()) == "imported-radeon-renoir"
    assert machine(as_jsonl(records())) != machine(as_jsonl(records(cpu_info="Other CPU 5")))
    assert machine(CLEAN, name=None) == machine(CLEAN.encode("utf-16"), name=None) != machine(CLEAN)
    assert machine(CLEAN, name=None) != machine(CLEAN.replace("45.67", "45.68"), name=None)
    assert machine(CLEAN, name=None, machine="box") == "box"


def test_a_plus_in_a_table_s_device_does_not_make_two_gpus():
    [run] = read(piped(("device", "test", "t/s"), ("CPU 5 + Card 100", "tg128", "45.67")))
    assert (run.machine, run.measurements[0].subject.device.name) == ("imported-cpu-5-card-100", "CPU 5 + Card 100")
