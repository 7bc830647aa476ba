"""Dispatches of bandwidth.comp, timed by the GPU's own clock."""

import ctypes
import struct
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from ...data.model.hardware import MemoryFlag
from .device import Buffer, Device
from .loops import Timer, once
from .physical import vk
from .sampling import Unmeasurable

_GROUP = 128  # invocations, as in the shader
_MOST_GROUPS = 8192
_MOST_DISPATCHES = 2**15  # no GPU makes more in the time of one sample
_LOADS = 16  # of 16 bytes, that an invocation makes at least


class Shader:
    def __init__(self, device: Device) -> None:
        self._device = device
        size = 4 * _GROUP * _MOST_GROUPS
        self._sums = Buffer(device, device.first_type((MemoryFlag.DEVICE_LOCAL,), size), size, device)
        storage, stage = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_SHADER_STAGE_COMPUTE_BIT
        bindings = [
            vk.VkDescriptorSetLayoutBinding(binding=i, descriptorType=storage, descriptorCount=1, stageFlags=stage)
            for i in range(2)
        ]
        layouts = [device.create("DescriptorSetLayout", vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings))]
        constants = [vk.VkPushConstantRange(stageFlags=stage, size=8)]
        self._layout = device.create(
            "PipelineLayout", vk.VkPipelineLayoutCreateInfo(pSetLayouts=layouts, pPushConstantRanges=constants)
        )
        sizes = [vk.VkDescriptorPoolSize(type=storage, descriptorCount=2)]
        pool = device.create("DescriptorPool", vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=sizes))
        wanted = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        self._set = vk.vkAllocateDescriptorSets(device.handle, wanted)[0]
        self._clock = device.create(
            "QueryPool", vk.VkQueryPoolCreateInfo(queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=2)
        )
        code = files(__package__ or "").joinpath("bandwidth.spv").read_bytes()
        module = device.create("ShaderModule", vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code))
        self.read = partial(self._dispatches, self._pipeline(module, write=False))
        self.write = partial(self._dispatches, self._pipeline(module, write=True))

    def checksum(self, size: int, staging: Buffer) -> int:
        """The sum of the words that the last `read` of this size saw."""
        length = 4 * _GROUP * _groups(size)
        with self._device.queue.run() as commands:
            vk.vkCmdCopyBuffer(commands, self._sums.handle, staging.handle, 1, [vk.VkBufferCopy(size=length)])
        once(*staging.invalidate(staging.size))
        return int(np.frombuffer(ctypes.string_at(staging.address, length), np.uint32).sum(dtype=np.uint32))

    def _pipeline(self, module: Any, write: bool) -> Any:
        value = vk.ffi.new("VkBool32*", write)
        choice = vk.VkSpecializationInfo(pMapEntries=[vk.VkSpecializationMapEntry(size=4)], dataSize=4, pData=value)
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT, module=module, pName="main", pSpecializationInfo=choice
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=self._layout)
        pipeline = vk.vkCreateComputePipelines(self._device.handle, None, 1, [info], None)[0]
        self._device.callback(vk.vkDestroyPipeline, self._device.handle, pipeline, None)
        return pipeline

    def _dispatches(self, pipeline: Any, buffer: Buffer, size: int, start: int = 0) -> Timer:
        queue, compute = self._device.queue, vk.VK_PIPELINE_BIND_POINT_COMPUTE
        job = vk.ffi.from_buffer(struct.pack("II", size // 16, start))
        recorded = 0

        def seconds(count: int) -> float:
            nonlocal recorded
            if count > _MOST_DISPATCHES or not self._device.timestamp_bits:
                raise Unmeasurable("the device's timestamps are missing or stand still")
            if count == recorded:
                queue.run_again()
                return self._elapsed()
            recorded = count
            self._bind(buffer, size)
            with queue.run() as commands:
                vk.vkCmdResetQueryPool(commands, self._clock, 0, 2)
                vk.vkCmdBindPipeline(commands, compute, pipeline)
                vk.vkCmdBindDescriptorSets(commands, compute, self._layout, 0, 1, [self._set], 0, None)
                vk.vkCmdPushConstants(commands, self._layout, vk.VK_SHADER_STAGE_COMPUTE_BIT, 0, 8, job)
                vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self._clock, 0)
                for _ in range(count):
                    # Each waits for the one before, as a model's layers do.
                    queue.barrier(vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT)
                    vk.lib.vkCmdDispatch(commands, _groups(size), 1, 1)
                vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, self._clock, 1)
            return self._elapsed()

        return seconds

    def _bind(self, buffer: Buffer, size: int) -> None:
        writes = [
            vk.VkWriteDescriptorSet(
                dstSet=self._set,
                dstBinding=binding,
                descriptorCount=1,
                descriptorType=vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                pBufferInfo=[vk.VkDescriptorBufferInfo(buffer=bound.handle, range=length)],
            )
            for binding, (bound, length) in enumerate([(buffer, size), (self._sums, self._sums.size)])
        ]
        vk.vkUpdateDescriptorSets(self._device.handle, len(writes), writes, 0, None)

    def _elapsed(self) -> float:
        ticks, flags = vk.ffi.new("uint64_t[2]"), vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(self._device.handle, self._clock, 0, 2, 16, ticks, 8, flags)
        return (ticks[1] - ticks[0]) % 2**self._device.timestamp_bits * self._device.limits.timestampPeriod / 1e9


def _groups(size: int) -> int:
    return min(_MOST_GROUPS, max(1, size // (16 * _LOADS * _GROUP)))
