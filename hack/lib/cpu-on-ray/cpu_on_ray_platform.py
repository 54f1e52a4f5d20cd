"""vLLM's CPU platform, except that it uses Ray when it is asked to."""

from typing import TYPE_CHECKING

from vllm.platforms.cpu import CpuPlatform

# vllm.config is only half imported when it loads this module.
if TYPE_CHECKING:
    from vllm.config import VllmConfig


class CpuOnRay(CpuPlatform):
    # vLLM starts one worker for each "GPU" that a Ray node claims with --num-gpus.
    ray_device_key = "GPU"

    @classmethod
    def check_and_update_config(cls, config: "VllmConfig") -> None:
        parallel = config.parallel_config
        wants_ray = parallel.distributed_executor_backend == "ray"
        # The stock platform would replace Ray with local processes, so it is not told.
        if wants_ray:
            parallel.distributed_executor_backend = "mp"
        super().check_and_update_config(config)
        if wants_ray:
            parallel.distributed_executor_backend = "ray"
        # Both features need Intel's extension for PyTorch, which the image lacks.
        config.scheduler_config.enable_chunked_prefill = False
        config.scheduler_config.chunked_prefill_enabled = False
        config.cache_config.enable_prefix_caching = False
