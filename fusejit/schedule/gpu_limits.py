"""What CUDA allows one launch, on sm_90."""

WARP = 32
MOST_THREADS = 1024
MOST_SHARED_BYTES = 227 * 1024
MOST_ALONG = {
    "threadIdx.x": MOST_THREADS,
    "threadIdx.y": MOST_THREADS,
    "threadIdx.z": 64,
    "blockIdx.x": 2**31 - 1,
    "blockIdx.y": 65_535,
    "blockIdx.z": 65_535,
}
