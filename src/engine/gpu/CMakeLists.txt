target_sources(ringsum_engine PRIVATE
  compressor.cpp copy_choice.cpp device_plan.cpp gpu_engine.cpp gpus.cpp workspace.cpp measure.cpp reducer.cpp
  uploader.cpp)
