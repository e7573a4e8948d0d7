#pragma once

// All of Weft.

#include <weft/blocking.hpp>
#include <weft/cancellation.hpp>
#include <weft/channel.hpp>
#include <weft/clock.hpp>
#include <weft/condition_variable.hpp>
#include <weft/configure.hpp>
#include <weft/deadline.hpp>
#include <weft/duration.hpp>
#include <weft/error_handler.hpp>
#include <weft/executor.hpp>
#include <weft/future.hpp>
#include <weft/host_port.hpp>
#include <weft/latch.hpp>
#include <weft/local.hpp>
#include <weft/mutex.hpp>
#include <weft/pinned.hpp>
#include <weft/runtime_stats.hpp>
#include <weft/scheduled_executor.hpp>
#include <weft/semaphore.hpp>
#include <weft/tcp_listener.hpp>
#include <weft/tcp_stream.hpp>
#include <weft/test_clock.hpp>
#include <weft/this_thread.hpp>
#include <weft/virtual_thread.hpp>
