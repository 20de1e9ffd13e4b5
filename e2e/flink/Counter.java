import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.List;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.MapFunction;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;

/**
 * Counts records. Arguments: a folder, and how many records there are. A test steers it by files in that folder, so
 * nothing depends on timing: "pause" holds records up, "slow" holds snapshots up, and "fail" makes the job throw.
 * It writes "counting" at its first record, a line of "snapshots" for each snapshot, and "restored" after a restore.
 */
public class Counter implements MapFunction<Long, Long>, CheckpointedFunction {
    private final String folder;
    private transient ListState<Long> saved;
    private long count;

    Counter(String folder) {
        this.folder = folder;
    }

    public static void main(String[] args) throws Exception {
        var env = StreamExecutionEnvironment.getExecutionEnvironment();
        var source = new DataGeneratorSource<Long>(
                index -> index, Long.parseLong(args[1]), RateLimiterStrategy.perSecond(10), Types.LONG);
        env.fromSource(source, WatermarkStrategy.noWatermarks(), "ticks").uid("ticks")
                .map(new Counter(args[0])).uid("counter")
                .sinkTo(new DiscardingSink<>());
        env.execute("counter");
    }

    @Override
    public Long map(Long tick) throws Exception {
        waitWhile("pause");
        if (Files.exists(Path.of(folder, "fail"))) {
            throw new IllegalStateException("the user's own code failed");
        }
        Files.writeString(Path.of(folder, "counting"), "");
        return ++count;
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
        Files.writeString(
                Path.of(folder, "snapshots"), count + "\n", StandardOpenOption.CREATE, StandardOpenOption.APPEND);
        waitWhile("slow");
        saved.update(List.of(count));
    }

    @Override
    public void initializeState(FunctionInitializationContext context) throws Exception {
        saved = context.getOperatorStateStore().getListState(new ListStateDescriptor<>("count", Types.LONG));
        for (long restored : saved.get()) {
            count = restored;
            Files.writeString(Path.of(folder, "restored"), count + "\n");
        }
    }

    private void waitWhile(String file) throws InterruptedException {
        while (Files.exists(Path.of(folder, file))) {
            Thread.sleep(20);
        }
    }
}
