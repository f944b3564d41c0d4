ringsum_room(pipeline
  SOURCES balance.cpp batch_runner.cpp check_options.cpp crew.cpp describe.cpp device_choice.cpp
          device_list.cpp dispatch.cpp job.cpp load_recipe.cpp pipeline.cpp protect_inputs.cpp
          row_queue.cpp run.cpp settings.cpp tally.cpp
  USES ringsum_engine ringsum_geometry ringsum_output ringsum_plan ringsum_source ringsum_topology
       ZLIB::ZLIB)
