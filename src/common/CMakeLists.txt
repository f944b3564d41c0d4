ringsum_room(common SOURCES cores.cpp parallel.cpp USES fmt::fmt Threads::Threads)
