// Reads or writes every byte of a buffer once, in a way that the host can verify.
// After a change: glslc -O --target-env=vulkan1.1 bandwidth.comp -o bandwidth.spv
#version 450

layout(local_size_x = 128) in;
layout(constant_id = 0) const bool WRITE = false;
layout(push_constant) uniform Job { uint count; uint start; };
layout(std430, binding = 0) buffer Data { uvec4 data[]; };
layout(std430, binding = 1) writeonly buffer Sums { uint sums[]; };

// The host makes the same pattern, in sampling.py.
const uint STEP = 0x9E3779B1u;

void main() {
    // Neighbouring invocations touch neighbouring addresses.
    uint stride = gl_NumWorkGroups.x * gl_WorkGroupSize.x;
    uint i = gl_GlobalInvocationID.x;
    if (WRITE) {
        for (; i < count; i += stride) {
            uvec4 words = (start + 4u * i + uvec4(0, 1, 2, 3)) * STEP;
            data[i] = words ^ (words >> 15);
        }
        return;
    }
    // Four loads in flight hide the memory's latency.
    uvec4 sum = uvec4(0);
    for (; i + 3u * stride < count; i += 4u * stride) {
        sum += data[i] + data[i + stride] + data[i + 2u * stride] + data[i + 3u * stride];
    }
    for (; i < count; i += stride) {
        sum += data[i];
    }
    sums[gl_GlobalInvocationID.x] = sum.x + sum.y + sum.z + sum.w;
}
