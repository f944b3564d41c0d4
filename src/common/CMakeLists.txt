ringsum_library(common USES fmt::fmt Threads::Threads)
