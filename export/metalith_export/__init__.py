"""From a checkpoint to ONNX and TensorRT, in a Triton model repository.

`publish.export` needs torch. `engines.build_engines` needs only numpy and TensorRT.
"""
