"""The plugin's entry point. vLLM imports it before its own platforms can be imported."""


def register() -> str:
    return "cpu_on_ray_platform.CpuOnRay"
