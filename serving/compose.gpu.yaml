# TensorRT engines, built and checked on this GPU at start. The volume keeps them for the next start.
services:
  triton:
    environment:
      METALITH_BACKEND: tensorrt
    volumes:
      - engines:/engines
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]

volumes:
  engines: {}
