ringsum_library(live USES ringsum_run ringsum_stream)
