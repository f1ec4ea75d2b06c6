<clickhouse>
  <listen_host>127.0.0.1</listen_host>
  <http_port>{port}</http_port>
  <!-- SQL here can read any file, and the default user can have no password. So each handler needs a secret. -->
  <http_handlers>
    <rule>
      <headers><X-Engine-Key>{key}</X-Engine-Key></headers>
      <handler><type>dynamic_query_handler</type></handler>
    </rule>
    <!-- The SQL console never holds that secret. -->
    <rule>
      <headers><X-ClickHouse-User>{console_user}</X-ClickHouse-User><X-ClickHouse-Key>{console_password}</X-ClickHouse-Key></headers>
      <handler><type>dynamic_query_handler</type></handler>
    </rule>
  </http_handlers>
  <users_config>{users}</users_config>
  <keep_alive_timeout>30</keep_alive_timeout>
  <logger>
    <level>warning</level>
    <log>{log}</log>
    <size>10M</size>
    <count>2</count>
  </logger>
  <!-- In a container, the cgroup counts our own process and the page cache too. -->
  <memory_worker_use_cgroup>0</memory_worker_use_cgroup>
  <!-- Memory that is given back must be faulted in again. -->
  <memory_worker_purge_dirty_pages_threshold_ratio>0.4</memory_worker_purge_dirty_pages_threshold_ratio>
  <!-- Freed memory counts against the limit until then, and so would a guess at the next moment's growth. -->
  <memory_worker_purge_total_memory_threshold_ratio>0.75</memory_worker_purge_total_memory_threshold_ratio>
  <memory_worker_rss_speculative_reserve_ratio>0</memory_worker_rss_speculative_reserve_ratio>
  <max_server_memory_usage>{memory}</max_server_memory_usage>
  <merges_mutations_memory_usage_soft_limit>{merge_memory}</merges_mutations_memory_usage_soft_limit>
  <mark_cache_size>33554432</mark_cache_size>
  <index_mark_cache_size>16777216</index_mark_cache_size>
  <uncompressed_cache_size>0</uncompressed_cache_size>
  <text_index_tokens_cache_size>16777216</text_index_tokens_cache_size>
  <text_index_header_cache_size>16777216</text_index_header_cache_size>
  <text_index_postings_cache_size>16777216</text_index_postings_cache_size>
  <!-- Merges yield to requests. It takes effect only with CAP_SYS_NICE. -->
  <os_threads_nice_value_merge_mutate>10</os_threads_nice_value_merge_mutate>
  <!-- Each idle thread keeps memory of its own. -->
  <max_thread_pool_free_size>16</max_thread_pool_free_size>
  <max_active_parts_loading_thread_pool_size>4</max_active_parts_loading_thread_pool_size>
  <max_parts_cleaning_thread_pool_size>2</max_parts_cleaning_thread_pool_size>
  <background_pool_size>2</background_pool_size>
  <background_merges_mutations_concurrency_ratio>2</background_merges_mutations_concurrency_ratio>
  <background_schedule_pool_size>4</background_schedule_pool_size>
  <background_common_pool_size>2</background_common_pool_size>
  <background_move_pool_size>1</background_move_pool_size>
  <background_fetches_pool_size>1</background_fetches_pool_size>
  <merge_tree>
    <number_of_free_entries_in_pool_to_execute_mutation>2</number_of_free_entries_in_pool_to_execute_mutation>
    <number_of_free_entries_in_pool_to_execute_optimize_entire_partition>2</number_of_free_entries_in_pool_to_execute_optimize_entire_partition>
    <number_of_free_entries_in_pool_to_lower_max_size_of_merge>2</number_of_free_entries_in_pool_to_lower_max_size_of_merge>
    <!-- A wide part has hundreds of files, each with buffers to hold and a sync to wait for. Only merges make them. -->
    <min_level_for_wide_part>1</min_level_for_wide_part>
    <!-- Merging one column at a time takes a third less CPU for tables with many. -->
    <vertical_merge_algorithm_min_rows_to_activate>8192</vertical_merge_algorithm_min_rows_to_activate>
    <min_columns_to_activate_adaptive_write_buffer>1</min_columns_to_activate_adaptive_write_buffer>
    <max_compress_block_size>262144</max_compress_block_size>
    <!-- Merged parts are synced, so the parts that they replace can go at once. -->
    <min_rows_to_fsync_after_merge>1</min_rows_to_fsync_after_merge>
    <old_parts_lifetime>1</old_parts_lifetime>
    <cleanup_delay_period>1</cleanup_delay_period>
    <max_cleanup_delay_period>5</max_cleanup_delay_period>
    <cleanup_delay_period_random_add>1</cleanup_delay_period_random_add>
  </merge_tree>
</clickhouse>
