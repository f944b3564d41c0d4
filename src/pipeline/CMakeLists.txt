ringsum_room(pipeline
  SOURCES batch_runner.cpp check_options.cpp describe.cpp device_choice.cpp dispatch.cpp job.cpp
          load_recipe.cpp pipeline.cpp protect_inputs.cpp run.cpp settings.cpp
  USES ringsum_engine ringsum_geometry ringsum_output ringsum_plan ringsum_source ZLIB::ZLIB)
